"""These functions make tar files and image archives from a list of what is in them."""

import gzip
import hashlib
import io
import json
import tarfile


def member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    data = content.encode() if isinstance(content, str) else content
    for field, value in {"size": len(data), **fields}.items():
        setattr(info, field, value)
    return info, data


def folder(name, **fields):
    return member(name, **{"type": tarfile.DIRTYPE, "mode": 0o755, **fields})


def link(name, target):
    return member(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return member(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar(*members, root=None):
    """Returns a tar file of the members. `root` is a folder to put in first, owned by root."""

    def as_root(info):
        info.uid = info.gid = 0
        return info

    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w") as archive:
        if root:
            archive.add(root, ".", filter=as_root)
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return whole.getvalue()


def saved(layers, config=None, **description):
    """Returns an image archive as `docker save` wrote it before version 25."""
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    return tar(
        *(member(name, layer) for name, layer in zip(names, layers, strict=True)),
        member("c.json", json.dumps({"config": config, **description})),
        member("manifest.json", json.dumps([{"Config": "c.json", "Layers": names}])),
    )


def oci(layers, config=None):
    """Returns an OCI archive with a nested index and an attestation, as BuildKit writes it."""
    blobs = []

    def blob(content, **more):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        blobs.append(member(f"blobs/sha256/{digest}", data))
        return {"digest": f"sha256:{digest}", **more}

    packed = [blob(gzip.compress(layer, 1)) for layer in layers]
    manifest = blob({"config": blob({"config": config}), "layers": packed})
    attestation = blob({}, platform={"architecture": "unknown", "os": "unknown"})
    index = {"manifests": [blob({"manifests": [manifest, attestation]})]}
    return tar(*blobs, member("index.json", json.dumps(index)), member("oci-layout", "{}"))
