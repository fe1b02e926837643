"""Walks the files that an agent can write, to find those that it has changed.

The files that a sandbox starts with, from a workspace or an image, are called its seed.

Whatever the agent changed is in an overlay's upper layer. The walk enters only the folders that are
there, so its cost follows what the agent touched and not the size of the workspace.
"""

from __future__ import annotations

import os
import stat

from .layout import SHARED_MEMORY
from .watch import Watch

TYPE_CHECKING = False  # Importing `typing` would slow the start of every sandbox.
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .wire import Message

_MAX_PATH_BYTES = 4000  # The kernel opens no longer path for a grader either.


class Unlocked:
    """Gives the owner access to a path, whatever mode an agent left it with.

    The access lasts until `restore` is called, or until the end of a `with` block.
    """

    def __init__(self, path: str, access: int = stat.S_IRWXU) -> None:
        self.path = path
        self.mode = stat.S_IMODE(os.stat(path).st_mode)
        self.changed = (self.mode & access) != access
        if self.changed:
            os.chmod(path, self.mode | access)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        self.restore()

    def restore(self) -> None:
        if self.changed and os.path.exists(self.path):
            os.chmod(self.path, self.mode)


class Tree:
    """The writable folders of a sandbox, or the folders of a seed on the host."""

    def __init__(self, roots: dict[str, str], skip: list[str], uppers: dict[str, int]) -> None:
        """`roots` maps each folder to walk to the path that it is reported under.

        `skip` are the read-only folders. `uppers` maps each overlay's mount point to its open upper
        layer, and what is not in that layer is still as in the seed.
        """
        self.roots = roots
        self.skip = frozenset(skip)
        # In this order, an overlay comes before any overlay that it lies in.
        self.uppers = dict(sorted(uppers.items(), reverse=True))

    def walk(self, not_entered: frozenset[str] = frozenset()) -> Iterator[tuple[str, str, str]]:
        """Yields each entry's path in the sandbox, its real path and its kind, parents first.

        The kind is "seed" for an untouched file or folder. The walk does not enter those, nor
        links, nor folders whose name is in `not_entered`.
        """
        # A folder's `Unlocked` goes on the stack before its subfolders, so it is restored last.
        pending: list[tuple[str, str] | Unlocked] = [
            (path, real_path) for real_path, path in self.roots.items()
        ]
        try:
            while pending:
                item = pending.pop()
                if isinstance(item, Unlocked):
                    item.restore()
                    continue
                folder, real_path = item
                try:
                    pending.append(Unlocked(real_path, stat.S_IRUSR | stat.S_IXUSR))
                    touched = self._touched_names(folder)
                    # The root is always entered, since other mounts lie below it.
                    if touched == set() and folder in self.uppers and folder != "/":
                        yield folder, real_path, "seed"
                        continue
                    entries = list(os.scandir(real_path))
                except (FileNotFoundError, NotADirectoryError):
                    continue
                for entry in entries:
                    path = f"{folder.rstrip('/')}/{entry.name}"
                    if path in self.skip or len(os.fsencode(entry.path)) > _MAX_PATH_BYTES:
                        continue
                    is_touched = touched is None or entry.name in touched
                    kind = _kind_of(entry) if is_touched else "seed"
                    yield path, entry.path, kind
                    if kind == "folder" and entry.name not in not_entered:
                        pending.append((path, entry.path))
        finally:
            for item in reversed(pending):
                if isinstance(item, Unlocked):
                    item.restore()

    def survey(self, watch: Watch) -> Message:
        """Returns the watched entries that were touched, and the topmost untouched paths."""
        entries = {}
        untouched = []
        for path, real_path, kind in self.walk(watch.caches):
            if kind == "seed":
                untouched.append(path)
                continue
            try:
                link = os.readlink(real_path) if kind == "link" else None
                if watch.covers(path, os.path.basename(path), link):
                    status = os.lstat(real_path)
                    size = status.st_size if kind == "file" else 0
                    entries[path] = [kind, stat.S_IMODE(status.st_mode), size, link]
            except FileNotFoundError:
                continue
        return {"entries": entries, "untouched": untouched}

    def _touched_names(self, folder: str) -> set[str] | None:
        """Returns the names in a folder that may differ from the seed, or None if all may."""
        prefix = f"{folder.rstrip('/')}/"
        # Shared memory is a mount of its own, so no upper layer shows what is in it.
        if prefix.startswith(f"{SHARED_MEMORY}/"):
            return None
        overlay = self._overlay_around(prefix)
        if overlay is None:
            return None
        # The parents of a nested overlay are not in this upper layer, and must still be entered.
        names = set()
        for place in self.uppers:
            if place.startswith(prefix) and place != prefix:
                names.add(place[len(prefix) :].split("/")[0])
        try:
            fd = os.open(f"./{folder[len(overlay) :]}", os.O_RDONLY, dir_fd=self.uppers[overlay])
        except FileNotFoundError:
            if names:
                return names
            raise
        try:
            return names.union(os.listdir(fd))
        finally:
            os.close(fd)

    def _overlay_around(self, prefix: str) -> str | None:
        """Returns the innermost overlay that holds a folder, whose path ends with a slash."""
        for place in self.uppers:
            if prefix.startswith(f"{place.rstrip('/')}/"):
                return place
        return None


def _kind_of(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "link"
    if entry.is_dir():
        return "folder"
    if entry.is_file():
        return "file"
    return "special"
