"""Reads an image that `sandbox.image` names as a folder or a tar file.

It holds either a plain root file system, or layers and a configuration as `docker save` or an OCI
tool writes them. `docker.py` is the other source of images, and has the same methods.
"""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from inspect_proctor.sandbox import workspace_copy
from inspect_proctor.sandbox.images.cache import ImageCache
from inspect_proctor.sandbox.images.config import ImageConfig, architecture
from inspect_proctor.sandbox.images.extract import BadImageError, Unpacker, inside
from inspect_proctor.sandbox.programs import files

_MAX_JSON_BYTES = 16 * 2**20
_MAX_NESTED_INDEXES = 4
_MAX_LAYERS = 1000


class _Manifest(NamedTuple):
    """A manifest names the files that hold an image's configuration and its layers."""

    config: str
    layers: list[str]


@dataclass(frozen=True)
class ImageArchive:
    """This is an image in a folder or a tar file on the host."""

    path: Path
    omit: tuple[str, ...] = ()
    """These paths of a folder belong to the harness, and are left out of the image."""

    @property
    def name(self) -> str:
        return f"sandbox.image ({self.path})"

    def digest(self, cache: ImageCache) -> str:
        """Returns a digest that changes whenever the image does."""
        if self.path.is_dir():
            return folder_digest(self.path, self.omit)
        if not self.path.is_file():
            raise BadImageError("there is no such file or folder")
        # To read gigabytes again for each run would cost more than the run's sandboxes do.
        state = f"{self.path.resolve()} {_file_state(self.path.stat())}"
        digest = cache.recall(state)
        if digest is None:
            with self.path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            cache.remember(state, digest)
        return digest

    def unpack(self, root: Path, owner: int) -> tuple[Unpacker, ImageConfig]:
        """Unpacks the image into `root`, and gives its files to the user `owner`."""
        if self.path.is_dir() and _has_layers(self.path):
            return _unpack_layers(self.path, root, owner)
        if self.path.is_dir():
            unpacker = Unpacker(root, owner)
            unpacker.add_folder(self.path, self.omit)
            return unpacker, ImageConfig()
        archive_bytes = self.path.stat().st_size
        unpacker = Unpacker(root, owner, archive_bytes)
        with self.path.open("rb") as file:
            unpacker.add_tar(file)
        if not _has_layers(root):
            return unpacker, ImageConfig()
        # The tar file held layers, so move them aside and build the root from them.
        layers_folder = root.rename(root.with_name("parts"))
        unpacker, config = _unpack_layers(layers_folder, root, owner, archive_bytes)
        files.remove(str(layers_folder))
        return unpacker, config


def folder_digest(folder: Path, omit: Collection[str]) -> str:
    """Returns a digest that changes when anything in a folder does. It reads no file."""
    digest = hashlib.sha256(os.fsencode(folder.resolve()))
    for path, entry in workspace_copy.walk(folder, set(omit)):
        status = entry.stat(follow_symlinks=False)
        state = _file_state(status)
        if entry.is_dir(follow_symlinks=False):
            # A folder's times also change with what is left out, so only its mode counts.
            state = str(status.st_mode)
        digest.update(os.fsencode(f"{path}\0{state}\0"))
    return digest.hexdigest()


def _file_state(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def is_root(folder: Path) -> bool:
    """Returns whether a folder looks like a root file system."""
    return any(inside(folder, name).is_dir() for name in ("bin", "usr"))


def _has_layers(folder: Path) -> bool:
    manifests = ("manifest.json", "index.json")
    return not is_root(folder) and any(inside(folder, name).is_file() for name in manifests)


def _unpack_layers(
    folder: Path, root: Path, owner: int, archive_bytes: int = 0
) -> tuple[Unpacker, ImageConfig]:
    """Unpacks the layers that a folder's manifest lists into `root`, lowest first.

    `archive_bytes` is the size of the tar file that the folder came from, if it came from one.
    """
    try:
        if inside(folder, "manifest.json").is_file():
            manifest = _read_docker_manifest(folder)
        else:
            manifest = _read_oci_manifest(folder)
        config = ImageConfig.of(_read_json(folder, manifest.config))
        if len(manifest.layers) > _MAX_LAYERS:
            raise BadImageError(f"it has over {_MAX_LAYERS:,} layers")
        layer_files = [_listed_file(folder, layer) for layer in manifest.layers]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise BadImageError("its manifest is not one of `docker save` or of OCI") from error
    if not archive_bytes:
        archive_bytes = sum(layer_file.stat().st_size for layer_file in set(layer_files))
    unpacker = Unpacker(root, owner, archive_bytes)
    for layer_file in layer_files:
        with layer_file.open("rb") as file:
            unpacker.add_tar(file, layer=True)
    return unpacker, config


def _read_docker_manifest(folder: Path) -> _Manifest:
    """Reads the manifest that `docker save` writes."""
    image = _only_image(_read_json(folder, "manifest.json"))
    return _Manifest(image["Config"], image["Layers"])


def _read_oci_manifest(folder: Path) -> _Manifest:
    """Follows the indexes of an OCI layout to the manifest for this machine."""
    manifest = _read_json(folder, "index.json")
    for _ in range(_MAX_NESTED_INDEXES):
        if "manifests" not in manifest:
            break
        paths = {_blob_path(entry) for entry in manifest["manifests"] if _fits_machine(entry)}
        manifest = _read_json(folder, _only_image(list(paths)))
    config = _blob_path(manifest["config"])
    return _Manifest(config, [_blob_path(layer) for layer in manifest["layers"]])


def _fits_machine(descriptor: dict[str, Any]) -> bool:
    """Returns whether an index's entry names this machine's architecture, or names none."""
    named: str = descriptor.get("platform", {}).get("architecture", architecture())
    return named == architecture()


def _only_image(images: list[Any]) -> Any:
    if not isinstance(images, list):
        raise TypeError
    if len(images) != 1:
        raise BadImageError(f"it holds {len(images)} images for this machine. Save one alone")
    return images[0]


def _blob_path(descriptor: dict[str, str]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _listed_file(folder: Path, name: str) -> Path:
    """Returns where a file that the manifest names is on the host."""
    file = inside(folder, name)
    if not file.is_file():
        raise BadImageError(f"its manifest names {name!r}, which is not in it")
    return file


def _read_json(folder: Path, name: str) -> Any:
    with _listed_file(folder, name).open("rb") as file:
        try:
            return json.loads(file.read(_MAX_JSON_BYTES))
        except (ValueError, RecursionError) as error:
            raise BadImageError(f"{name!r} in it is not JSON") from error
