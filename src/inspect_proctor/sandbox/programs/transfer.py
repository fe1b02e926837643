"""Copies one sandbox's changed files into a fresh sandbox, as a stream of frames.

This is how a clean room gets the agent's work. Each end runs inside its own sandbox, so a link that
changes in the middle of the copy leads nowhere on the host.
"""

from __future__ import annotations

import errno
import os
import socket
import stat

from . import files, wire
from .tree import Tree, Unlocked


def pack(tree: Tree, peer: socket.socket) -> None:
    """Sends a frame for each path that may differ from the seed, and for each file's data."""
    paths_by_inode: dict[tuple[int, int], str] = {}
    _pack_entry(peer, "/", "folder", paths_by_inode)
    for path, _, kind in tree.walk():
        if kind in ("seed", "special"):
            continue
        try:
            _pack_entry(peer, path, kind, paths_by_inode)
        except (FileNotFoundError, NotADirectoryError):
            continue  # The agent's processes are still at work.


def _pack_entry(
    peer: socket.socket, path: str, kind: str, paths_by_inode: dict[tuple[int, int], str]
) -> None:
    """Sends one path. `paths_by_inode` has the files already sent that have other hard links."""
    status = os.lstat(path)
    mode = stat.S_IMODE(status.st_mode)
    entry = {"path": path, "kind": kind, "mode": mode, "time": status.st_mtime_ns}
    inode = (status.st_dev, status.st_ino)
    if kind == "link":
        wire.send(peer, entry, os.readlink(os.fsencode(path)))
    elif kind == "folder":
        with Unlocked(path, stat.S_IRUSR):
            wire.send(peer, {**entry, "names": os.listdir(path)})
    elif inode in paths_by_inode:
        wire.send(peer, {**entry, "hard_link_to": paths_by_inode[inode]})
    else:
        with Unlocked(path, stat.S_IRUSR):
            fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            wire.send(peer, {**entry, "size": status.st_size})
            _pack_data(peer, path, fd, status.st_size)
        finally:
            os.close(fd)
        if status.st_nlink > 1:
            paths_by_inode[inode] = path


def _pack_data(peer: socket.socket, path: str, fd: int, size: int) -> None:
    """Sends a file's content without its holes, or a sparse file would fill the copy's disk."""
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(fd, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # The rest of the file is a hole.
                return
            raise
        next_hole = os.lseek(fd, offset, os.SEEK_HOLE)
        data = os.pread(fd, min(next_hole - offset, 2**20), offset)
        wire.send(peer, {"path": path, "kind": "data", "offset": offset}, data)
        if not data:  # The file has shrunk in the meantime.
            return
        offset += len(data)


def unpack(peer: socket.socket) -> wire.Message:
    """Applies the frames that `pack` sends.

    Returns the frame that ended the stream, which holds the sender's error if it had one.
    """
    created = []
    while True:
        frame, data = wire.receive(peer)
        if "kind" not in frame:
            break
        path, kind = frame["path"], frame["kind"]
        if kind == "data":
            with open(path, "r+b") as file:
                file.seek(frame["offset"])
                file.write(data)
        elif "hard_link_to" in frame:
            files.remove(path)
            os.link(frame["hard_link_to"], path)
        elif kind == "folder" and files.is_folder(path) and files.is_read_only(path):
            continue
        else:
            _create(frame, data)
            if kind != "link":
                created.append(frame)
    # Modes and times come last, since filling a folder needs access to it and changes its time.
    for entry in reversed(created):
        if not files.is_read_only(entry["path"]):
            os.utime(entry["path"], ns=(entry["time"], entry["time"]))
            os.chmod(entry["path"], entry["mode"])
    return frame


def _create(entry: wire.Message, data: bytes) -> None:
    """Makes a link, a file of the right size, or a folder without what the sender's lacks."""
    path = entry["path"]
    files.put(path, entry["kind"], stat.S_IRWXU, data)
    if entry["kind"] == "folder":
        for name in set(os.listdir(path)) - set(entry["names"]):
            files.remove(os.path.join(path, name))
    elif entry["kind"] == "file":
        os.truncate(path, entry["size"])
