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
"""How many times its size an archive may unpack to, beyond `_SPARE_BYTES`."""
_MAX_LINKS = 40
_BLOCK = 4096
_SPARE_BYTES = 256 * 2**20
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


class BadImageError(InputError):
    """What is wrong with an image. Whoever knows the image's name adds that."""


class Record(NamedTuple):
    """What the image says of a path. The unpacked file has another owner."""

    uid: int = 0
    gid: int = 0
    mode: int = 0o755
    time: float | None = None


def resolve(root: Path, path: str) -> str:
    """A path of an image, with each link on the way followed as it would be inside."""
    found, left, links = "", path.split("/")[::-1], 0
    while left:
        part = left.pop()
        if part == "..":
            found = found.rpartition("/")[0]
        elif part in ("", "."):
            continue
        elif os.path.islink(f"{root}{found}/{part}"):
            if (links := links + 1) > _MAX_LINKS:
                raise BadImageError(f"the links at {path!r} go round in a circle")
            target = os.readlink(f"{root}{found}/{part}")
            found = "" if target.startswith("/") else found
            left += target.split("/")[::-1]
        else:
            found += f"/{part}"
    return found or "/"


def inside(root: Path, path: str) -> Path:
    """Where on the host a path of an image is."""
    return root / resolve(root, path)[1:]


class Unpacker:
    def __init__(self, root: Path, owner: int, packed: float = math.inf) -> None:
        """`packed` is the size of the archive, if that may be compressed."""
        self.root = root
        self.records: dict[str, Record] = {}
        self._owner = None if owner == os.geteuid() else owner
        self._folders: dict[str, str] = {}
        """Where each folder that has been named really is."""
        self._fresh: set[str] = set()
        """What the current layer has made. Its whiteouts spare that."""
        self._entries = 0
        self._allowance = _SPARE_BYTES + MAX_GROWTH * packed
        self._room = shutil.disk_usage(root.parent).free - _SPARE_BYTES
        self._make_folder("", 0o755)
        if self._owner is None:
            os.chown(root, -1, os.getegid())

    def add_tar(self, stream: IO[bytes], *, layer: bool = False) -> None:
        """A layer's whiteouts remove what earlier layers made."""
        self._fresh = set()
        try:
            for member, content, header_size in tar.members(stream, needs_end=not layer):
                self._charge(header_size + member.size + _BLOCK)
                if layer and posixpath.basename(member.name).startswith(_WHITEOUT):
                    self._white_out(member.name)
                else:
                    self.add(member, content)
        except tar.DAMAGE as error:
            raise BadImageError(f"it is not a tar file, or is cut short ({error})") from error

    def add_folder(self, folder: Path, omit: Collection[str]) -> None:
        """Whoever owns the folder stands for root."""
        top = folder.stat()
        with tarfile.open(fileobj=io.BytesIO(), mode="w") as describer:
            for path, entry in workspace_copy.walk(folder, omit):
                if member := describer.gettarinfo(entry.path, path):
                    member.uid *= member.uid != top.st_uid
                    member.gid *= member.gid != top.st_gid
                    self.add(member, lambda each: (folder / each.name).open("rb"))

    def add(self, member: tarfile.TarInfo, content: tar.Content) -> None:
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            raise BadImageError(f"it has over {MAX_ENTRIES:,} files")
        path = self._place(member.name)
        if not path:
            return
        real, mode = f"{self.root}{path}", member.mode & 0o1777
        record = Record(member.uid, member.gid, mode, member.mtime)
        if member.isdir():
            self._make_folder(path, mode)
        elif member.islnk():
            first = self._place(member.linkname)
            if not os.path.lexists(f"{self.root}{first}") or files.is_folder(f"{self.root}{first}"):
                raise BadImageError(f"{member.name!r} is a hard link to no file of the image")
            record = self.records.get(first, record)
            if first != path:
                self.remove(path)
                os.link(f"{self.root}{first}", real, follow_symlinks=False)
        else:
            self.remove(path)
            if member.issym():
                os.symlink(member.linkname, real)
                self._folders.clear()
            elif member.isreg():
                self._write(real, member, content(member))
            else:
                return
            self._give(real)
            _set_time(real, member.mtime)
        self.records[path] = record
        while path and path not in self._fresh:
            self._fresh.add(path)
            path = path.rpartition("/")[0]

    def remove(self, path: str) -> None:
        """The way to `path` must hold no link."""
        real = f"{self.root}{path}"
        if os.path.lexists(real):
            if not stat.S_ISREG(os.lstat(real).st_mode):
                self._folders.clear()
            files.remove(real)
        self.records.pop(path, None)

    def finish(self) -> None:
        """Add the folders that every container has, and give all folders their times."""
        for path in ("/dev", "/proc", "/sys"):
            self.remove(path)
            self._make_folder(path, 0o755)
        for path in ("/tmp", "/var/tmp"):
            if not inside(self.root, path).exists():
                made = self._folder(path)
                self._make_folder(made, 0o1777)
                self.records[made] = Record(mode=0o1777)
        for path, entry in workspace_copy.walk(self.root, ()):
            time = self.records.get(f"/{path}", Record()).time
            if time is not None and entry.is_dir(follow_symlinks=False):
                _set_time(entry.path, time)

    def _charge(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise BadImageError(
                f"it unpacks to over {MAX_GROWTH} times its size. If that is meant, unpack it "
                "yourself and name the folder"
            )

    def _place(self, name: str) -> str:
        """Where a member goes. Its folder is made, and only its last part may be a link."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or "\0" in name:
            raise BadImageError(f"the name {name[:200]!r} leads out of the image")
        return f"{self._folder('/'.join(parts[:-1]))}/{parts[-1]}" if parts else ""

    def _folder(self, name: str) -> str:
        if name not in self._folders:
            parts = resolve(self.root, name).rstrip("/").split("/")
            if len(parts) > MAX_DEPTH:
                raise BadImageError(f"its folders are nested over {MAX_DEPTH} deep")
            for end in range(2, len(parts) + 1):
                if not os.path.isdir(f"{self.root}{(path := '/'.join(parts[:end]))}"):
                    self._charge(_BLOCK)
                    self._make_folder(path, 0o755)
            self._folders[name] = "/".join(parts)
        return self._folders[name]

    def _make_folder(self, path: str, mode: int) -> None:
        real = f"{self.root}{path}"
        if not files.is_folder(real):
            self.remove(path)
            os.mkdir(real)
            self._give(real)
        # The harness has to read it, and the user to remove it.
        os.chmod(real, mode | stat.S_IRWXU)

    def _write(self, real: str, member: tarfile.TarInfo, content: IO[bytes] | None) -> None:
        self._room -= member.size
        if self._room < 0:
            raise BadImageError(f"it is larger than the free space in {self.root.parent.parent}")
        assert content is not None, "a regular file has content"
        with content, open(real, "xb") as file:
            shutil.copyfileobj(content, file, 2**20)
            os.fchmod(file.fileno(), member.mode & 0o777 | stat.S_IRUSR)

    def _give(self, real: str) -> None:
        if self._owner is not None:
            os.lchown(real, self._owner, self._owner)

    def _white_out(self, name: str) -> None:
        folder, _, mark = self._place(name).rpartition("/")
        gone = mark.removeprefix(_WHITEOUT)
        if gone in ("", ".", ".."):
            raise BadImageError(f"the name {name[:200]!r} leads out of the image")
        names = os.listdir(f"{self.root}{folder}") if mark == _OPAQUE else [gone]
        pending = [f"{folder}/{each}" for each in names]
        while pending:
            path = pending.pop()
            if path not in self._fresh:
                self.remove(path)
            elif files.is_folder(real := f"{self.root}{path}"):
                pending += [f"{path}/{each}" for each in os.listdir(real)]


def _set_time(real: str, time: float) -> None:
    """Python's bytecode is only good for a source file with the same time."""
    with suppress(OverflowError, ValueError):
        os.utime(real, (time, time), follow_symlinks=False)
