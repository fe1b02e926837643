"""Packs the driver's files into tar archives for workers, each file under its absolute path.

`job.py` chooses the files, and `worker/local_files.py` unpacks them.
"""

import os
import re
import stat
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from inspect_proctor.cluster.protocol import CHUNK_BYTES
from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.files import kinds
from inspect_proctor.policy.field_types import format_size
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.sandbox import requirements
from inspect_proctor.sandbox.hidden_paths import harness_paths
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.vault.storage import keys

# These limit the folders that are sent only because a task's code lies in them.
MAX_CODE_FOLDER_BYTES = 2 * 2**30
MAX_CODE_FOLDER_FILES = 100_000

_MAX_KEY_FILE_BYTES = 2**16
_SSH_KEY = re.compile(r"\s*-----BEGIN OPENSSH PRIVATE KEY-----")
_RESULT_FOLDER_MARKERS = (kinds.RUN_FOLDER.marker, kinds.EXPERIMENT_FOLDER.marker)
_ENVIRONMENT_OR_CACHE_MARKERS = ("pyvenv.cfg", "conda-meta/history", "CACHEDIR.TAG")


@dataclass(frozen=True)
class BundleContents:
    """Says which paths go into one bundle."""

    named: frozenset[Path] = frozenset()
    """The run names these files and folders. They arrive as they are."""
    code_folders: frozenset[Path] = frozenset()
    """These arrive without what is no part of a task, and with the targets of their links."""
    excluded: frozenset[Path] = frozenset()
    """These are not sent, wherever they lie."""
    is_mount: bool = False
    """A worker's sandboxes can read just what the driver's could of a mount, as whatever user."""


class FileBundle:
    """Lists its files when it is made, and packs them when a worker first asks for them."""

    def __init__(self, contents: BundleContents) -> None:
        self.emptied: set[Path] = set()
        """These paths are private to the harness, and are sent without their content.

        An empty file or folder stands in, so that a worker clears git's history of it too.
        """
        self._entries: dict[Path, str | None] = {}
        """This maps each path to None, or to the target with which it is packed as a link."""
        self._harness_paths = {path.resolve() for path in harness_paths()}
        self._is_mount = contents.is_mount
        self._sandbox_uid = requirements.host_uid()
        self._code_folder_bytes = 0
        self._archive: IO[bytes] | None = None
        try:
            # A named path inside a code folder is added afterwards, unfiltered.
            self._skipped = {path.resolve() for path in (*contents.named, *contents.excluded)}
            for folder in sorted(contents.code_folders):
                self._add(folder, code_folder=folder)
            self._skipped = {path.resolve() for path in contents.excluded}
            for path in sorted(contents.named):
                self._add(path, code_folder=None)
        except (OSError, RuntimeError) as error:
            # A RuntimeError comes from a loop of links, or from folders that nest very deeply.
            raise InputError(f"Cannot send the task to workers: {describe(error)}.") from error

    def read(self, offset: int) -> bytes:
        """Returns a chunk of the archive. It is packed once, so a late worker gets the same."""
        try:
            if self._archive is None:
                self._archive = self._pack()
            return os.pread(self._archive.fileno(), CHUNK_BYTES, offset)
        except OSError as error:
            raise MachineError(f"Cannot pack the task for workers: {describe(error)}.") from error

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def _add(self, path: Path, code_folder: Path | None) -> None:
        """Lists a path. One that leads through a link becomes a link to its real place."""
        absolute, real = Path(os.path.abspath(path)), path.resolve()
        if real != absolute:
            self._entries.setdefault(absolute, os.path.relpath(real, absolute.parent))
        if real.exists():
            self._walk(real, real, code_folder)

    def _walk(self, path: Path, top: Path, code_folder: Path | None) -> None:
        """Lists a path and all below it. `top` is where the walk began, and is never filtered."""
        if path in self._skipped or (code_folder and path in self._entries):
            return
        if path != top:
            if self._is_private(path):
                self.emptied.add(path)
            elif code_folder and _is_no_part_of_a_task(path, top):
                return
        self._entries.setdefault(path, None)
        if path.is_symlink():
            if code_folder and path.exists():
                self._follow_link(path, code_folder)
        elif path in self.emptied:
            return
        elif path.is_dir():
            for child in sorted(path.iterdir()):
                self._walk(child, top, code_folder)
        elif code_folder:
            self._count_against_limits(path, code_folder)

    def _is_private(self, path: Path) -> bool:
        if self._is_mount and not _can_read(self._sandbox_uid, path):
            return True
        return path in self._harness_paths or _has_marker(path, _RESULT_FOLDER_MARKERS)

    def _follow_link(self, link: Path, code_folder: Path) -> None:
        target = link.resolve()
        if not is_system_path(target):
            self._entries[link] = os.path.relpath(target, link.parent)
            self._walk(target, target, code_folder)

    def _count_against_limits(self, file: Path, code_folder: Path) -> None:
        self._code_folder_bytes += file.stat().st_size
        is_too_large = self._code_folder_bytes > MAX_CODE_FOLDER_BYTES
        if is_too_large or len(self._entries) > MAX_CODE_FOLDER_FILES:
            raise InputError(
                f"Workers get the folder {code_folder}, and it is over the limit of "
                f"{format_size(MAX_CODE_FOLDER_BYTES)} or {MAX_CODE_FOLDER_FILES:,} files. "
                "Give the task a folder of its own."
            )

    def _pack(self) -> IO[bytes]:
        archive = tempfile.TemporaryFile()  # noqa: SIM115
        # Links go last, so that nothing is unpacked through one whose target is yet to come.
        paths = sorted(self._entries, key=lambda path: self._entries[path] is not None)
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in paths:
                # An editor or another program may have removed a file since it was listed.
                with suppress(FileNotFoundError):
                    self._pack_entry(tar, path, self._entries[path])
        archive.flush()
        return archive

    def _pack_entry(self, tar: tarfile.TarFile, path: Path, link_target: str | None) -> None:
        entry = tar.gettarinfo(path)
        if entry is None or entry.isdev():
            return
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        entry.size = 0
        if self._is_mount:
            # What the driver's sandboxes could read, anyone may: a worker's may be another user.
            entry.mode |= 0o444
            if entry.mode & 0o111:
                entry.mode |= 0o111
        if link_target:
            entry.type, entry.linkname = tarfile.SYMTYPE, link_target
        elif entry.isfile() or entry.islnk():
            entry.type, entry.linkname = tarfile.REGTYPE, ""
            if path not in self.emptied:
                with path.open("rb") as stream:
                    entry.size = os.fstat(stream.fileno()).st_size
                    tar.addfile(entry, stream)
                return
        tar.addfile(entry)


def is_system_path(path: Path) -> bool:
    """Returns whether a path belongs to the operating system, of which each node has its own."""
    return any(path.is_relative_to(folder) for folder in (*layout.SYSTEM, "/etc", "/dev", "/proc"))


def listing_fingerprint(folder: Path) -> str:
    """Returns a fingerprint of the names and sizes in a folder, which may be too large to read."""
    sizes = []
    for parent, _, names in os.walk(folder):
        for name in names:
            file = os.path.join(parent, name)
            sizes.append((os.path.relpath(file, folder), os.lstat(file).st_size))
    return hashing.of(sorted(sizes))


def _can_read(uid: int, path: Path) -> bool:
    if path.is_symlink():
        return True
    if uid == os.geteuid():
        return os.access(path, os.R_OK)
    status = path.stat()
    if status.st_uid == uid:
        return bool(status.st_mode & stat.S_IRUSR)
    return bool(status.st_mode & stat.S_IROTH)


def _has_marker(folder: Path, markers: Iterable[str]) -> bool:
    return not folder.is_symlink() and any(os.path.isfile(folder / name) for name in markers)


def _holds_a_key(path: Path) -> bool:
    """Returns whether this is a small file with a key that could open any vault."""
    if not path.is_file() or path.suffix == ".py" or path.stat().st_size > _MAX_KEY_FILE_BYTES:
        return False
    text = path.read_text(errors="replace")
    return bool(keys.AGE_SECRET_KEY.search(text) or _SSH_KEY.match(text))


def _is_no_part_of_a_task(path: Path, top: Path) -> bool:
    """Returns True for caches, logs, secrets, virtual environments and top-level dot folders."""
    if path.name == "__pycache__" or path.name.startswith(".env") or path.suffix == ".eval":
        return True
    if _holds_a_key(path):
        return True
    if path.parent == top and path.name.startswith(".") and path.is_dir():
        # An image may be built with a repository in it.
        may_go_into_image = path.name == ".git" and os.path.isfile(top / "Dockerfile")
        if not may_go_into_image:
            return True
    return _has_marker(path, _ENVIRONMENT_OR_CACHE_MARKERS)
