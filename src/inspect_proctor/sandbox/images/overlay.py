"""What a run lays over an image: the sandbox's name, the gateway's authority, the workspace."""

import os
import posixpath
import stat
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.images.extract import BadImageError, inside, resolve
from inspect_proctor.sandbox.programs import layout, volume

_WRITTEN = {
    "/etc/hostname": f"{layout.HOSTNAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {layout.HOSTNAME}\n::1 localhost\n",
    "/etc/resolv.conf": "",
}
# apt would fetch as a second user, which a sandbox does not have.
_APT = "/etc/apt/apt.conf.d/01user", 'APT::Sandbox::User "root";\n'


class Layer:
    """A folder whose paths are those of the image at `root`."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder
        self._root = root
        self._folders: list[str] = []
        folder.mkdir()

    def add_settings(self, certificate: str | None) -> None:
        for path, text in _WRITTEN.items():
            self._write(path, text.encode())
        if inside(self._root, posixpath.dirname(_APT[0])).is_dir():
            self._write(_APT[0], _APT[1].encode())
        if certificate:
            bundle = inside(self._root, layout.CERTIFICATES)
            known = bundle.read_bytes() if bundle.is_file() else b""
            self._write(layout.CERTIFICATES, known + b"\n" + certificate.encode())

    def add_folder(self, path: str) -> Path:
        """The way to `path` must hold no link."""
        parts = path.strip("/").split("/")
        for end in range(1, len(parts) + 1):
            part = "/".join(parts[:end])
            if (self._root / part).is_file():
                raise BadImageError(f"/{part} is a file in it, and {path} has to be a folder")
            if not (self.folder / part).exists():
                (self.folder / part).mkdir()
                self._folders.append(part)
        return self.folder / path.lstrip("/")

    def finish(self, owner: int) -> None:
        """An overlay shows the topmost of each folder, so these must look like the image's."""
        volume.give_away(str(self.folder), None if owner == os.geteuid() else owner)
        for part in self._folders:
            (self.folder / part).chmod(0o755)
            if (self._root / part).is_dir():
                status = (self._root / part).stat()
                (self.folder / part).chmod(stat.S_IMODE(status.st_mode))
                os.utime(self.folder / part, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _write(self, path: str, data: bytes) -> None:
        folder, name = posixpath.split(path)
        file = self.add_folder(resolve(self._root, folder)) / name
        file.write_bytes(data)
        file.chmod(0o644)


def check_workspace(copy: Path, target: Path, place: str) -> None:
    """The workspace is laid over the image's working folder, and some things do not mix."""
    if os.path.lexists(copy / ".git") and os.path.lexists(target / ".git"):
        raise InputError(
            f"sandbox.workspace and the image both have a git repository at {place}. "
            "Leave one of them out."
        )
