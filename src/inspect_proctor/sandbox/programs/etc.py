"""Builds the /etc that sandboxes see, once for a run.

It has the sandbox's own user and host name, and from the host only what programs need to run.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat

from .layout import CERTIFICATES, HOME, HOSTNAME, UID, USER

_COPIED_PATTERNS = """
    alternatives crypto-policies debian_version fonts groff java* ld.so.cache ld.so.conf*
    locale.alias localtime lsb-release magic* maven mime.types os-release perl
    pki/ca-trust/extracted pki/tls/certs protocols python3* R services shells ssl/cert.pem
    ssl/certs ssl/openssl.cnf terminfo texmf timezone
"""

_WRITTEN_FILES = {
    "passwd": "root:x:0:0:root:/root:/bin/bash\n"
    f"{USER}:x:{UID}:{UID}::{HOME}:/bin/bash\n"
    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
    "group": f"root:x:0:\n{USER}:x:{UID}:\nnogroup:x:65534:\n",
    "hostname": f"{HOSTNAME}\n",
    "hosts": f"127.0.0.1 localhost\n127.0.1.1 {HOSTNAME}\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "profile": "umask 022\n",
    "resolv.conf": "",
}


def build(target: str) -> None:
    """Fills the empty folder `target`."""
    for pattern in _COPIED_PATTERNS.split():
        for source in glob.glob(f"/etc/{pattern}"):
            _copy_public(source, os.path.join(target, os.path.relpath(source, "/etc")))
    for name, text in _WRITTEN_FILES.items():
        with open(os.path.join(target, name), "w") as file:
            file.write(text)


def trust(target: str, certificate: str) -> None:
    """Adds an authority's certificate to the bundle in the /etc at `target`."""
    bundle = os.path.join(target, os.path.relpath(CERTIFICATES, "/etc"))
    host_certificates = ""
    with contextlib.suppress(OSError), open(CERTIFICATES) as file:
        host_certificates = file.read()
    os.makedirs(os.path.dirname(bundle), exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(bundle)  # It may be a link to the host's own.
    with open(bundle, "w") as file:
        file.write(f"{host_certificates}\n{certificate}")


def _copy_public(source: str, target: str) -> None:
    """Copies a file, link or folder, but only what every user of the host may read."""
    mode = os.lstat(source).st_mode
    if not mode & stat.S_IROTH:
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISREG(mode):
        shutil.copy(source, target)
    elif stat.S_ISDIR(mode):
        for name in os.listdir(source):
            _copy_public(os.path.join(source, name), os.path.join(target, name))
