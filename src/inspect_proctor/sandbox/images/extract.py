"""Unpacks an image's files into a folder, which nothing in the image can reach out of.

Links mean what they would inside the image. Devices and pipes are left out, set-id bits are
dropped, and every file gets the one owner that sandboxes run as.
"""

import io
import math
import os
import posixpath
import shutil
import stat
import tarfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.files import tar
from inspect_proctor.sandbox import workspace_copy
from inspect_proctor.sandbox.programs import files

MAX_ENTRIES = 10_000_000
MAX_DEPTH = 200
MAX_GROWTH = 200
"""An archive may unpack to this many times its size, beyond `_SPARE_BYTES`."""
_MAX_LINKS = 40
_BLOCK_BYTES = 4096
_SPARE_BYTES = 256 * 2**20
_WHITEOUT = ".wh."
"""In a layer, a file `.wh.NAME` removes NAME from the layers below."""
_OPAQUE = ".wh..wh..opq"
"""In a layer, a file with this name removes all that lower layers put in its folder."""


class BadImageError(InputError):
    """An image cannot be used. The caller that knows the image's name adds it to the message."""


class Record(NamedTuple):
    """This is what the image says of a path. The unpacked file has another owner."""

    uid: int = 0
    gid: int = 0
    mode: int = 0o755
    time: float | None = None


def resolve(root: Path, path: str) -> str:
    """Returns a path of an image, with each link on the way followed as it would be inside."""
    resolved = ""
    remaining = path.split("/")[::-1]
    links_followed = 0
    while remaining:
        part = remaining.pop()
        if part == "..":
            resolved = resolved.rpartition("/")[0]
        elif part in ("", "."):
            continue
        elif os.path.islink(f"{root}{resolved}/{part}"):
            links_followed += 1
            if links_followed > _MAX_LINKS:
                raise BadImageError(f"the links at {path!r} go round in a circle")
            target = os.readlink(f"{root}{resolved}/{part}")
            if target.startswith("/"):
                resolved = ""
            remaining += target.split("/")[::-1]
        else:
            resolved += f"/{part}"
    return resolved or "/"


def inside(root: Path, path: str) -> Path:
    """Returns where on the host a path of an image is."""
    return root / resolve(root, path)[1:]


class Unpacker:
    """Builds an image's root from tar files or a folder, within the limits of size.

    Its paths are those inside the image: they start with a slash, and the root itself is "".
    `records` keeps the owners and modes that the image gave them.
    """

    def __init__(self, root: Path, owner: int, archive_bytes: float = math.inf) -> None:
        """`archive_bytes` is the size of the archive, if that may be compressed."""
        self.root = root
        self.records: dict[str, Record] = {}
        self._owner = None if owner == os.geteuid() else owner
        self._resolved_folders: dict[str, str] = {}
        """This maps each folder that a member has named to its path without links."""
        self._in_this_layer: set[str] = set()
        """The current layer has made these paths, so its own whiteouts spare them."""
        self._entries = 0
        self._allowed_bytes = _SPARE_BYTES + MAX_GROWTH * archive_bytes
        self._free_bytes = shutil.disk_usage(root.parent).free - _SPARE_BYTES
        self._make_folder("", 0o755)
        if self._owner is None:
            os.chown(root, -1, os.getegid())

    def add_tar(self, stream: IO[bytes], *, layer: bool = False) -> None:
        """Unpacks a tar file. If it is a `layer`, its whiteouts remove what earlier layers made."""
        self._in_this_layer = set()
        try:
            for member, content, header_size in tar.members(stream, needs_end=not layer):
                self._charge(header_size + member.size + _BLOCK_BYTES)
                if layer and posixpath.basename(member.name).startswith(_WHITEOUT):
                    self._apply_whiteout(member.name)
                else:
                    self.add(member, content)
        except tar.DAMAGE_ERRORS as error:
            raise BadImageError(f"it is not a tar file, or is cut short ({error})") from error

    def add_folder(self, folder: Path, omit: Collection[str]) -> None:
        """Copies a folder. Whatever belongs to the folder's owner is recorded as root's."""
        top = folder.stat()
        with tarfile.open(fileobj=io.BytesIO(), mode="w") as describer:
            for path, entry in workspace_copy.walk(folder, omit):
                member = describer.gettarinfo(entry.path, path)
                if not member:  # Tar cannot describe a socket.
                    continue
                if member.uid == top.st_uid:
                    member.uid = 0
                if member.gid == top.st_gid:
                    member.gid = 0
                self.add(member, lambda file: (folder / file.name).open("rb"))

    def add(self, member: tarfile.TarInfo, content: tar.Content) -> None:
        """Unpacks one member, in place of whatever has its path."""
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            raise BadImageError(f"it has over {MAX_ENTRIES:,} files")
        path = self._make_way_for(member.name)
        if not path:
            return
        host_path = f"{self.root}{path}"
        mode = member.mode & 0o1777
        record = Record(member.uid, member.gid, mode, member.mtime)
        if member.isdir():
            self._make_folder(path, mode)
        elif member.islnk():
            target = self._add_hard_link(path, member)
            record = self.records.get(target, record)
        else:
            self.remove(path)
            if member.issym():
                os.symlink(member.linkname, host_path)
                self._resolved_folders.clear()
            elif member.isreg():
                self._write_file(host_path, member, content(member))
            else:
                return
            self._set_owner(host_path)
            _set_time(host_path, member.mtime)
        self.records[path] = record
        while path and path not in self._in_this_layer:
            self._in_this_layer.add(path)
            path = path.rpartition("/")[0]

    def remove(self, path: str) -> None:
        """Removes a file or a folder, if it exists. The way to `path` must hold no link."""
        host_path = f"{self.root}{path}"
        if os.path.lexists(host_path):
            if not stat.S_ISREG(os.lstat(host_path).st_mode):
                self._resolved_folders.clear()
            files.remove(host_path)
        self.records.pop(path, None)

    def finish(self) -> None:
        """Adds the folders that every container has, and gives all folders their times."""
        for path in ("/dev", "/proc", "/sys"):
            self.remove(path)
            self._make_folder(path, 0o755)
        for path in ("/tmp", "/var/tmp"):
            if not inside(self.root, path).exists():
                made = self._resolve_folder(path)
                self._make_folder(made, 0o1777)
                self.records[made] = Record(mode=0o1777)
        for path, entry in workspace_copy.walk(self.root, ()):
            time = self.records.get(f"/{path}", Record()).time
            if time is not None and entry.is_dir(follow_symlinks=False):
                _set_time(entry.path, time)

    def _add_hard_link(self, path: str, member: tarfile.TarInfo) -> str:
        """Makes a hard link at `path`, and returns the path of its target."""
        target = self._make_way_for(member.linkname)
        host_target = f"{self.root}{target}"
        if not os.path.lexists(host_target) or files.is_folder(host_target):
            raise BadImageError(f"{member.name!r} is a hard link to no file of the image")
        if target != path:
            self.remove(path)
            os.link(host_target, f"{self.root}{path}", follow_symlinks=False)
        return target

    def _charge(self, size: int) -> None:
        """Counts bytes against what the archive may unpack to."""
        self._allowed_bytes -= size
        if self._allowed_bytes < 0:
            raise BadImageError(
                f"it unpacks to over {MAX_GROWTH} times its size. If that is meant, unpack it "
                "yourself and name the folder"
            )

    def _make_way_for(self, name: str) -> str:
        """Makes a member's folder, and returns its path. Only the last part may be a link."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or "\0" in name:
            raise BadImageError(f"the name {name[:200]!r} leads out of the image")
        if not parts:
            return ""
        folder = self._resolve_folder("/".join(parts[:-1]))
        return f"{folder}/{parts[-1]}"

    def _resolve_folder(self, name: str) -> str:
        """Returns a folder's path without links, and makes whatever is missing on the way."""
        if name not in self._resolved_folders:
            parts = resolve(self.root, name).rstrip("/").split("/")
            if len(parts) > MAX_DEPTH:
                raise BadImageError(f"its folders are nested over {MAX_DEPTH} deep")
            for end in range(2, len(parts) + 1):
                path = "/".join(parts[:end])
                if not os.path.isdir(f"{self.root}{path}"):
                    self._charge(_BLOCK_BYTES)
                    self._make_folder(path, 0o755)
            self._resolved_folders[name] = "/".join(parts)
        return self._resolved_folders[name]

    def _make_folder(self, path: str, mode: int) -> None:
        host_path = f"{self.root}{path}"
        if not files.is_folder(host_path):
            self.remove(path)
            os.mkdir(host_path)
            self._set_owner(host_path)
        # The harness has to read it, and the user to remove it.
        os.chmod(host_path, mode | stat.S_IRWXU)

    def _write_file(
        self, host_path: str, member: tarfile.TarInfo, content: IO[bytes] | None
    ) -> None:
        self._free_bytes -= member.size
        if self._free_bytes < 0:
            raise BadImageError(f"it is larger than the free space in {self.root.parent.parent}")
        assert content is not None, "a regular file has content"
        with content, open(host_path, "xb") as file:
            shutil.copyfileobj(content, file, 2**20)
            os.fchmod(file.fileno(), member.mode & 0o777 | stat.S_IRUSR)

    def _set_owner(self, host_path: str) -> None:
        if self._owner is not None:
            os.lchown(host_path, self._owner, self._owner)

    def _apply_whiteout(self, name: str) -> None:
        """Removes what a whiteout names, apart from what the current layer has made."""
        folder, _, whiteout = self._make_way_for(name).rpartition("/")
        removed_name = whiteout.removeprefix(_WHITEOUT)
        if removed_name in ("", ".", ".."):
            raise BadImageError(f"the name {name[:200]!r} leads out of the image")
        names = [removed_name]
        if whiteout == _OPAQUE:
            names = os.listdir(f"{self.root}{folder}")
        pending = [f"{folder}/{child}" for child in names]
        while pending:
            path = pending.pop()
            host_path = f"{self.root}{path}"
            if path not in self._in_this_layer:
                self.remove(path)
            elif files.is_folder(host_path):
                pending += [f"{path}/{child}" for child in os.listdir(host_path)]


def _set_time(host_path: str, time: float) -> None:
    """Sets a file's time, since Python's bytecode is only good for a source with the same one."""
    with suppress(OverflowError, ValueError):
        os.utime(host_path, (time, time), follow_symlinks=False)
