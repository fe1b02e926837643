"""Makes and reads the run's own copy of the workspace, which every sandbox's overlay starts from.

The copy is made once. So the user's folder is never written to, later edits to it do not reach a
run that has begun, and the files get the owner that an overlay needs them to have.
"""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from inspect_proctor.errors import MachineError, describe
from inspect_proctor.sandbox import scratch
from inspect_proctor.sandbox.git_history import prune_copy
from inspect_proctor.sandbox.interface import FileEntry, Survey
from inspect_proctor.sandbox.programs.tree import Tree
from inspect_proctor.sandbox.programs.watch import Watch


class LayeredSeed:
    """A `Seed` that is a stack of host folders. It is surveyed once for all its sandboxes."""

    is_pruned = True
    is_lasting = True

    def __init__(self, folders: Sequence[Path], place: str, skip: Sequence[str] = ()) -> None:
        """Sandboxes see the folders merged at `place`, with the first on top.

        The paths in `skip` are not surveyed.
        """
        self._folders = folders
        self._place = place
        self._skip = list(skip)
        self._surveys: dict[Watch, dict[str, FileEntry]] = {}

    def entries(self, watch: Watch) -> dict[str, FileEntry]:
        if watch not in self._surveys:
            found: dict[str, FileEntry] = {}
            for folder in reversed(self._folders):
                tree = Tree({str(folder): self._place}, self._skip, {})
                found |= Survey.from_message(tree.survey(watch)).entries
            self._surveys[watch] = found
        return self._surveys[watch]

    async def load(self, paths: Iterable[str]) -> None:
        """Does nothing, since the folders stay on the host and never change."""

    def read(self, path: str) -> bytes:
        for folder in self._folders:
            file = folder.resolve() / os.path.relpath(path, self._place)
            # A link in one layer, where another has a folder, would lead into the host.
            if os.path.realpath(file) == str(file) and file.is_file():
                return file.read_bytes()
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def walk(source: Path, omit: Collection[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields each entry with its relative path, in a fixed order with parents first.

    The relative paths in `omit` are left out, with all that is in them.
    """
    pending = [""]
    while pending:
        folder = pending.pop()
        for entry in sorted(os.scandir(source / folder), key=lambda entry: entry.name):
            path = os.path.join(folder, entry.name)
            if path not in omit:
                yield path, entry
                if entry.is_dir(follow_symlinks=False):
                    pending.append(path)


def copy(source: Path, target: Path, omit: Collection[str], owner: int, git_history: str) -> None:
    """Copies a workspace for the user `owner`, and prunes its git history.

    Folders, files and links are copied. Sockets and devices are left out.
    """
    try:
        for path, entry in walk(source, set(omit)):
            copied = os.path.join(target, path)
            if entry.is_dir(follow_symlinks=False):
                os.mkdir(copied)
                os.chmod(copied, stat.S_IMODE(entry.stat().st_mode) | stat.S_IRWXU)
            elif entry.is_symlink() or entry.is_file():
                shutil.copy2(entry.path, copied, follow_symlinks=False)
            else:
                continue
            if owner != os.geteuid():
                os.lchown(copied, owner, owner)
        prune_copy(target, source, git_history)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise scratch.failure(error) from error
        raise MachineError(f"Cannot copy sandbox.workspace: {describe(error)}.") from error


def fingerprint(source: Path, omit: Collection[str]) -> str:
    """Returns a hash of a workspace's names, contents and execute bits.

    It ignores the files that git and Python rewrite by themselves. Runs store this hash, so a
    change to how it is made would stop them from resuming.
    """
    digest = hashlib.sha256()
    try:
        for path, entry in walk(source, set(omit)):
            if path.endswith((".git/index", ".git/FETCH_HEAD")) or "__pycache__" in path:
                continue
            digest.update(os.fsencode(path) + b"\0")
            if entry.is_symlink():
                digest.update(os.fsencode(os.readlink(entry.path)) + b"\0")
            elif entry.is_file():
                with open(entry.path, "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
                digest.update(b"x" if entry.stat().st_mode & stat.S_IXUSR else b"-")
    except OSError as error:
        raise MachineError(f"Cannot read sandbox.workspace: {describe(error)}.") from error
    return digest.hexdigest()[:16]
