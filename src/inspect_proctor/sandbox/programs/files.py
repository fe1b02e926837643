"""Reads, writes, replaces and removes files inside a sandbox, on behalf of the harness.

An agent may have left links, pipes, locked folders or very deep trees there. None of them may block
these functions or divert a grader's file.
"""

from __future__ import annotations

import errno
import os
import stat

from .tree import Unlocked


def read(path: str, limit: int) -> bytes:
    """Returns up to `limit` bytes of a file."""
    parts = []
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        while limit:
            part = os.read(fd, min(limit, 2**20))
            if not part:
                break
            parts.append(part)
            limit -= len(part)
    finally:
        os.close(fd)
    return b"".join(parts)


def write(path: str, data: bytes) -> None:
    """Writes a file as the agent could, following links, and makes its folder if need be."""
    folder = os.path.dirname(path)
    if not os.path.lexists(folder):
        os.makedirs(folder)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK | os.O_NOCTTY
    with open(os.open(path, flags, 0o666), "wb") as file:
        file.write(data)


class UnlockedParents:
    """Unlocks the folders above a path for the length of a `with` block, and follows no link."""

    def __init__(self, path: str, create: bool = False) -> None:
        self.parts = path.strip("/").split("/")[:-1]
        self.create = create
        self.unlocked: list[Unlocked] = []

    def __enter__(self) -> bool:
        """Returns whether the path's folder exists.

        With `create`, it always does: anything else in a folder's place is replaced by one.
        """
        folder = "/"
        self.unlocked.append(Unlocked(folder))
        for part in self.parts:
            folder = os.path.join(folder, part)
            if not is_folder(folder):
                if not self.create:
                    return False
                remove(folder)
                os.mkdir(folder)
            if os.stat(folder).st_uid == os.getuid():
                self.unlocked.append(Unlocked(folder))
        return True

    def __exit__(self, *_: object) -> None:
        for folder in reversed(self.unlocked):
            folder.restore()


def is_folder(path: str) -> bool:
    """Returns whether the path is a real folder, and not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def is_read_only(path: str) -> bool:
    """Returns whether the path is on a read-only mount.

    In an image, so are the folders that its user may not write to.
    """
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def look(path: str, limit: int) -> bytes:
    """Returns the start of a file or of a link's target, or nothing if it cannot be read."""
    try:
        with UnlockedParents(path), Unlocked(path, stat.S_IRUSR):
            if not os.path.isfile(path):
                return b""
            return read(path, limit)
    except OSError:
        return b""


def put(path: str, kind: str | None, mode: int, data: bytes) -> None:
    """Makes a path a new file, link or folder, or removes it if `kind` is None.

    For a link, `data` is its target.
    """
    with UnlockedParents(path, create=kind is not None) as has_folder:
        if not has_folder:
            return
        if kind == "file" and _is_file_in_read_only_folder(path):
            # It cannot be removed, but neither can it have become anything else.
            os.chmod(path, stat.S_IRWXU)
        elif kind != "folder" or not is_folder(path):
            remove(path)
        if kind == "link":
            os.symlink(data, os.fsencode(path))
        elif kind == "file":
            write(path, data)
        elif kind == "folder":
            os.makedirs(path, exist_ok=True)
        if kind in ("file", "folder"):
            os.chmod(path, mode)


def _is_file_in_read_only_folder(path: str) -> bool:
    if os.path.islink(path):
        return False
    return is_read_only(os.path.dirname(path)) and os.path.isfile(path)


def overwrite(path: str, data: bytes) -> None:
    """Writes a grader's file, whatever symbolic link, hard link or mode is at the path."""
    path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    mode = 0o644
    if os.path.isfile(path) and not os.path.islink(path):
        mode = stat.S_IMODE(os.stat(path).st_mode) | 0o600
    elif path.startswith("/dev/") and not path.startswith("/dev/shm/"):
        write(path, data)  # A device such as /dev/null cannot be replaced.
        return
    put(path, "file", mode, data)


def remove(path: str) -> None:
    """Removes whatever is at the path, however deep or locked it is."""
    if is_folder(path):
        _remove_folder(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _remove_folder(path: str) -> None:
    """Removes a tree with one open descriptor and no recursion, so that its depth is no limit."""
    fd = os.open(os.path.dirname(path), os.O_RDONLY)
    # Each level lists the folders that are still to be emptied. The walk is inside the last one.
    levels = [[os.path.basename(path)]]
    try:
        while levels[0]:
            if levels[-1]:
                name = levels[-1][-1]
                os.chmod(name, stat.S_IRWXU, dir_fd=fd)
                fd = _move_to(name, fd)
                levels.append(_unlink_files(fd))
            else:
                fd = _move_to("..", fd)
                levels.pop()
                os.rmdir(levels[-1].pop(), dir_fd=fd)
    finally:
        os.close(fd)


def _move_to(name: str, folder_fd: int) -> int:
    """Opens a folder relative to an open one, closes that one, and returns the new descriptor."""
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder_fd)
    os.close(folder_fd)
    return fd


def _unlink_files(folder: int) -> list[str]:
    """Removes all but the folders from an open folder, and returns the names of those."""
    folders = []
    for name in os.listdir(folder):
        try:
            os.unlink(name, dir_fd=folder)
        except OSError as error:
            if error.errno != errno.EISDIR:
                raise
            folders.append(name)
    return folders
