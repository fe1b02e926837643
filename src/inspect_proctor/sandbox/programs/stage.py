"""What every sandbox of a run shares, laid out once in the keeper's own mount namespace.

Host folders are bound under neutral names, because the options of an overlay show in
/proc/self/mountinfo. A hidden path is covered by a whiteout, not by an empty mount, so that it
is absent and leaves no mark.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys

from . import etc, kernel, layout

STAGE = "/run"
SEED = f"{STAGE}/lower"
VOLUME = f"{STAGE}/volume"


def enter_namespaces(host_uid: int) -> None:
    """Gain the right to mount, without changing what the host sees."""
    uid, gid = os.geteuid(), os.getegid()
    if host_uid != uid:
        kernel.unshare(kernel.NEW_MOUNTS)
    else:
        kernel.unshare(kernel.NEW_USERS | kernel.NEW_MOUNTS)
        kernel.write("/proc/self/setgroups", "deny")
        # Not 0, since uid 0 would keep its capabilities when it runs bubblewrap.
        kernel.write("/proc/self/uid_map", f"{uid or layout.UID} {uid} 1")
        kernel.write("/proc/self/gid_map", f"{gid} {gid} 1")
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)


def build(
    seeds: dict[str, str], folders: list[tuple[str, str, list[str]]], host_uid: int | None
) -> dict[str, str]:
    """Lay out the stage, and return where each read-only folder of a sandbox comes from.

    `seeds` are the folders that overlays start from, by their names on the stage. `folders` has
    each host folder, its place in a sandbox and the paths to hide in it. `host_uid` is the user
    that sandboxes run as, if that is not us.
    """
    paths = {*seeds.values(), *(folder for folder, _, _ in folders)}
    sources = {path: os.open(path, os.O_PATH) for path in paths}
    kernel.mount("tmpfs", STAGE, "tmpfs", options="mode=755")
    for folder in (VOLUME, f"{STAGE}/etc", layout.PYTHON_LINKS):
        os.mkdir(folder)
    for name, seed in seeds.items():
        os.mkdir(f"{STAGE}/{name}")
        kernel.mount(f"/proc/self/fd/{sources[seed]}", f"{STAGE}/{name}", flags=kernel.BIND)
    etc.build(f"{STAGE}/etc")
    for name in ("python", "python3"):
        os.symlink(os.path.realpath(sys.executable), f"{layout.PYTHON_LINKS}/{name}")

    staged = {"/etc": f"{STAGE}/etc", layout.PYTHON_LINKS: layout.PYTHON_LINKS}
    for number, (folder, place, hidden) in enumerate(folders):
        target = staged[place] = f"{STAGE}/{number}"
        os.mkdir(target)
        owner = None if folder in layout.SYSTEM else host_uid
        _bind(f"/proc/self/fd/{sources[folder]}", target, owner)
        if place != folder and not hidden:
            _hide_origin(target)
        try:
            _hide(target, hidden)
        except OSError as error:
            raise RuntimeError(
                f"cannot hide {folder}/{hidden[0]} ({error.strerror}). "
                "Mount a folder that holds nothing of the harness"
            ) from error
    for fd in sources.values():
        os.close(fd)
    return staged


def can_overlay() -> bool:
    """Whether tmpfs has the extended attributes that an overlay needs for ordinary users."""
    try:
        os.setxattr(VOLUME, "user.probe", b"")
    except OSError:
        return False
    return True


def _bind(source: str, target: str, owner: int | None) -> None:
    if owner is not None:
        # So that root's sandboxes read a mounted folder as its owner would, like anyone else's.
        # Not every file system can do it. The others show what all users may read.
        with contextlib.suppress(OSError):
            users = _mapping(os.stat(source), owner)
            try:
                kernel.mount_with_owners(source, target, users)
            finally:
                os.close(users)
            return
    kernel.mount(source, target, flags=kernel.BIND | kernel.RECURSIVE)


def _mapping(folder: os.stat_result, owner: int) -> int:
    """A user namespace in which the folder's owner is `owner`."""
    child = os.fork()
    if child == 0:
        try:
            kernel.unshare(kernel.NEW_USERS)
            os.kill(os.getpid(), 19)
        finally:
            os._exit(1)
    if not os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
        raise OSError("no user namespaces")
    try:
        kernel.write(f"/proc/{child}/uid_map", f"{folder.st_uid} {owner} 1")
        kernel.write(f"/proc/{child}/gid_map", f"{folder.st_gid} {owner} 1")
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        os.kill(child, 9)
        os.waitpid(child, 0)


def _hide(root: str, hidden: list[str]) -> None:
    """Cover the nearest folders that hold the hidden paths, none of which lies in another."""
    covers: dict[str, str] = {}
    for path in sorted((os.path.join(root, path) for path in hidden), key=lambda p: p.count("/")):
        parent = os.path.dirname(path)
        covered = next((top for top in covers if path.startswith(top + "/")), parent)
        mask = covers.setdefault(covered, f"{root}.{len(covers)}")
        whiteout = os.path.join(mask, os.path.relpath(path, covered))
        os.makedirs(os.path.dirname(whiteout), exist_ok=True)
        os.mknod(whiteout, stat.S_IFCHR, 0)
    for covered, mask in covers.items():
        _cover(covered, mask)


def _hide_origin(root: str) -> None:
    """The table of mounts names the folder behind a bind mount, and not one behind an overlay."""
    with open("/proc/self/mountinfo", "rb") as file:
        has_mounts = f" {root}/".encode() in file.read()  # An overlay would leave those out.
    if not has_mounts:
        with contextlib.suppress(OSError):
            os.mkdir(f"{root}.top")
            _cover(root, f"{root}.top")


def _cover(folder: str, mask: str) -> None:
    os.mkdir(f"{mask}.lower")
    kernel.mount(folder, f"{mask}.lower", flags=kernel.BIND)
    kernel.mount("overlay", folder, "overlay", kernel.READ_ONLY, f"lowerdir={mask}:{mask}.lower")
