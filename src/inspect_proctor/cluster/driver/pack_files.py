"""Packs the driver's files for workers, each at its own absolute path."""

import os
import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from inspect_proctor.cluster.protocol import CHUNK
from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.policy.field_types import format_size
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.sandbox import requirements
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER, harness_paths
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.vault.storage import keys

MOST_BYTES, MOST_FILES = 2 * 2**30, 100_000
"""Of the folders that are sent only because a task lies in them."""
_MAX_KEY_FILE_BYTES = 2**16
_SSH_KEY = re.compile(r"\s*-----BEGIN OPENSSH PRIVATE KEY-----")
_RESULTS = (RUN_MARKER, "proctor-experiment.json")


@dataclass(frozen=True)
class Contents:
    exact: frozenset[Path] = frozenset()
    """Files and folders that the run names. They arrive as they are."""
    around: frozenset[Path] = frozenset()
    """Folders that hold code. They arrive without what is no part of a task, and with the targets
    of their links.
    """
    without: frozenset[Path] = frozenset()
    """What is not sent, wherever it lies."""
    is_mount: bool = False
    """Then a worker's sandboxes can read just what the driver's could, whoever they run as."""


class FileBundle:
    def __init__(self, contents: Contents) -> None:
        self._harness = {path.resolve() for path in harness_paths()}
        self._left_out = {path.resolve() for path in (*contents.exact, *contents.without)}
        self._entries: dict[Path, str | None] = {}
        """Each path, with a link's target where that is not its own."""
        self.emptied: set[Path] = set()
        """The harness's own. An empty one stands in, so that git's history is cleared of it too."""
        self._bytes = 0
        self._is_mount = contents.is_mount
        self._reader = requirements.host_uid()
        self._file: IO[bytes] | None = None
        try:
            for folder in sorted(contents.around):
                self._add(folder, around=folder)
            self._left_out = {path.resolve() for path in contents.without}
            for path in sorted(contents.exact):
                self._add(path, around=None)
        except (OSError, RuntimeError) as error:  # Also a loop of links, or great depth.
            raise InputError(f"Cannot send the task to workers: {describe(error)}.") from error

    def read(self, offset: int) -> bytes:
        """Packed once, so that a worker that joins late gets the same files."""
        try:
            self._file = self._file or self._pack()
            return os.pread(self._file.fileno(), CHUNK, offset)
        except OSError as error:
            raise MachineError(f"Cannot pack the task for workers: {describe(error)}.") from error

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _add(self, path: Path, around: Path | None) -> None:
        path, real = Path(os.path.abspath(path)), path.resolve()
        if real != path:
            self._entries.setdefault(path, os.path.relpath(real, path.parent))
        if real.exists():
            self._walk(real, real, around)

    def _walk(self, path: Path, top: Path, around: Path | None) -> None:
        if path in self._left_out or (around and path in self._entries):
            return
        is_closed = self._is_mount and not _can_read(self._reader, path)
        if path != top and (is_closed or path in self._harness or _holds(path, _RESULTS)):
            self.emptied.add(path)
        elif around and path != top and _is_clutter(path, top):
            return
        self._entries.setdefault(path, None)
        if path.is_symlink():
            if around and path.exists() and not is_system(target := path.resolve()):
                self._entries[path] = os.path.relpath(target, path.parent)
                self._walk(target, target, around)
        elif path.is_dir() and path not in self.emptied:
            for inner in sorted(path.iterdir()):
                self._walk(inner, top, around)
        elif around and path not in self.emptied:
            self._count(path, around)

    def _count(self, file: Path, around: Path) -> None:
        self._bytes += file.stat().st_size
        if self._bytes > MOST_BYTES or len(self._entries) > MOST_FILES:
            raise InputError(
                f"Workers get the folder {around}, and it is over the limit of "
                f"{format_size(MOST_BYTES)} or {MOST_FILES:,} files. "
                "Give the task a folder of its own."
            )

    def _pack(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        with tarfile.open(fileobj=file, mode="w") as tar:
            # Links last, so that nothing is unpacked through one whose target is yet to come.
            for path, target in sorted(self._entries.items(), key=lambda x: x[1] is not None):
                with suppress(FileNotFoundError):  # An editor's or another program's.
                    self._pack_one(tar, path, target)
        file.flush()
        return file

    def _pack_one(self, tar: tarfile.TarFile, path: Path, target: str | None) -> None:
        entry = tar.gettarinfo(path)
        if entry is None or entry.isdev():
            return
        entry.uid, entry.gid, entry.uname, entry.gname, entry.size = 0, 0, "", "", 0
        if self._is_mount:
            entry.mode |= 0o555 if entry.mode & 0o111 else 0o444
        if target:
            entry.type, entry.linkname = tarfile.SYMTYPE, target
        elif entry.isfile() or entry.islnk():
            entry.type, entry.linkname = tarfile.REGTYPE, ""
            if path not in self.emptied:
                with path.open("rb") as stream:
                    entry.size = os.fstat(stream.fileno()).st_size
                    tar.addfile(entry, stream)
                return
        tar.addfile(entry)


def is_system(path: Path) -> bool:
    return any(path.is_relative_to(each) for each in (*layout.SYSTEM, "/etc", "/dev", "/proc"))


def listing(folder: Path) -> str:
    """A fingerprint of the names and sizes in a folder, which may be too large to read."""
    return hashing.of(sorted(_sizes(folder)))


def _sizes(folder: Path) -> Iterator[tuple[str, int]]:
    for name, _, files in os.walk(folder):
        for file in (os.path.join(name, each) for each in files):
            yield os.path.relpath(file, folder), os.lstat(file).st_size


def _can_read(uid: int, path: Path) -> bool:
    if uid == os.geteuid() or path.is_symlink():
        return path.is_symlink() or os.access(path, os.R_OK)
    status = path.stat()
    return bool(status.st_mode & (0o400 if status.st_uid == uid else 0o004))


def _holds(folder: Path, names: Iterable[str]) -> bool:
    return not folder.is_symlink() and any(os.path.isfile(folder / name) for name in names)


def _holds_a_key(path: Path) -> bool:
    """Whether this is a small file with a key that could open a vault, whichever vault that is."""
    if not path.is_file() or path.suffix == ".py" or path.stat().st_size > _MAX_KEY_FILE_BYTES:
        return False
    text = path.read_text(errors="replace")
    return bool(keys.SECRET.search(text) or _SSH_KEY.match(text))


def _is_clutter(path: Path, top: Path) -> bool:
    if path.name == "__pycache__" or path.name.startswith(".env") or path.suffix == ".eval":
        return True
    if _holds_a_key(path):
        return True
    is_hidden = path.parent == top and path.name.startswith(".") and path.is_dir()
    # An image may be built with a repository in it.
    is_hidden = is_hidden and not (path.name == ".git" and os.path.isfile(top / "Dockerfile"))
    return is_hidden or _holds(path, ("pyvenv.cfg", "conda-meta/history", "CACHEDIR.TAG"))
