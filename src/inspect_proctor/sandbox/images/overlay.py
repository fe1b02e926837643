"""Builds the layers that a run lays over a cached image, which itself never changes.

They hold the sandbox's host name, the gateway's certificate, and the workspace.
"""

import os
import posixpath
import stat
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.images.extract import BadImageError, inside, resolve
from inspect_proctor.sandbox.programs import layout, volume

_NETWORK_FILES = {
    "/etc/hostname": f"{layout.HOSTNAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {layout.HOSTNAME}\n::1 localhost\n",
    "/etc/resolv.conf": "",
}
# apt would fetch as a second user, which a sandbox does not have.
_APT_FILE = "/etc/apt/apt.conf.d/01user"
_APT_SETTING = 'APT::Sandbox::User "root";\n'


class Layer:
    """A layer is a folder whose files appear on top of the image at `image_root`."""

    def __init__(self, folder: Path, image_root: Path) -> None:
        self.folder = folder
        self._image_root = image_root
        self._folders: list[str] = []
        folder.mkdir()

    def add_settings(self, certificate: str | None) -> None:
        """Writes the network's files and apt's setting, and trusts the gateway's certificate."""
        for path, text in _NETWORK_FILES.items():
            self._write(path, text.encode())
        if inside(self._image_root, posixpath.dirname(_APT_FILE)).is_dir():
            self._write(_APT_FILE, _APT_SETTING.encode())
        if certificate:
            bundle = inside(self._image_root, layout.CERTIFICATES)
            trusted = bundle.read_bytes() if bundle.is_file() else b""
            self._write(layout.CERTIFICATES, trusted + b"\n" + certificate.encode())

    def add_folder(self, path: str) -> Path:
        """Makes a folder in the layer, and returns its host path. `path` must hold no link."""
        parts = path.strip("/").split("/")
        for end in range(1, len(parts) + 1):
            part = "/".join(parts[:end])
            if (self._image_root / part).is_file():
                raise BadImageError(f"/{part} is a file in it, and {path} has to be a folder")
            if not (self.folder / part).exists():
                (self.folder / part).mkdir()
                self._folders.append(part)
        return self.folder / path.lstrip("/")

    def finish(self, owner: int) -> None:
        """Gives the layer to `owner`, and gives its folders the image's modes and times.

        An overlay shows the topmost copy of each folder, so these must look like the image's.
        """
        volume.give_away(str(self.folder), None if owner == os.geteuid() else owner)
        for part in self._folders:
            (self.folder / part).chmod(0o755)
            if (self._image_root / part).is_dir():
                status = (self._image_root / part).stat()
                (self.folder / part).chmod(stat.S_IMODE(status.st_mode))
                os.utime(self.folder / part, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _write(self, path: str, data: bytes) -> None:
        folder, name = posixpath.split(path)
        file = self.add_folder(resolve(self._image_root, folder)) / name
        file.write_bytes(data)
        file.chmod(0o644)


def check_workspace(copy: Path, target: Path, place: str) -> None:
    """Raises `InputError` if the workspace would be laid over another git repository."""
    if os.path.lexists(copy / ".git") and os.path.lexists(target / ".git"):
        raise InputError(
            f"sandbox.workspace and the image both have a git repository at {place}. "
            "Leave one of them out."
        )
