"""Mounts what every sandbox of a run shares, once, in the keeper's own mount namespace.

That tree of mounts is called the stage. Host folders are bound there under neutral names, because
the options of an overlay show in /proc/self/mountinfo. A hidden path is covered by a whiteout, and
not by an empty mount, so that it is absent and leaves no mark.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import sys

from . import etc, kernel, layout

STAGE = "/run"
SEED = f"{STAGE}/lower"
VOLUME = f"{STAGE}/volume"


def enter_namespaces(host_uid: int) -> None:
    """Gains the right to mount, without changing what the host sees."""
    uid, gid = os.geteuid(), os.getegid()
    if host_uid != uid:
        kernel.unshare(kernel.NEW_MOUNTS)
    else:
        kernel.unshare(kernel.NEW_USERS | kernel.NEW_MOUNTS)
        kernel.write("/proc/self/setgroups", "deny")
        # The id inside is never 0, which would keep its capabilities when it runs bubblewrap.
        kernel.write("/proc/self/uid_map", f"{uid or layout.UID} {uid} 1")
        kernel.write("/proc/self/gid_map", f"{gid} {gid} 1")
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)


def build(
    seeds: dict[str, str], folders: list[tuple[str, str, list[str]]], host_uid: int | None
) -> dict[str, str]:
    """Mounts the stage, and returns where on it each read-only folder of a sandbox is.

    `seeds` are the folders that overlays start from, by their names on the stage. `folders` has
    each host folder, its place in a sandbox and the paths to hide in it. `host_uid` is the user
    that sandboxes run as, if that is not the keeper's own.
    """
    # The sources are opened first, since the stage may cover them.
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
        target = f"{STAGE}/{number}"
        staged[place] = target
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
    """Returns whether tmpfs has the extended attributes that an ordinary user's overlay needs."""
    try:
        os.setxattr(VOLUME, "user.probe", b"")
    except OSError:
        return False
    return True


def _bind(source: str, target: str, owner: int | None) -> None:
    """Binds a host folder on the stage. With `owner`, that user appears to own it."""
    if owner is not None:
        # Root's sandboxes then read a mounted folder as its owner would, like anyone else's.
        # Not every file system can do it. The others show what all users may read.
        with contextlib.suppress(OSError):
            users = _open_user_namespace(os.stat(source), owner)
            try:
                kernel.mount_with_owners(source, target, users)
            finally:
                os.close(users)
            return
    kernel.mount(source, target, flags=kernel.BIND | kernel.RECURSIVE)


def _open_user_namespace(folder: os.stat_result, owner: int) -> int:
    """Returns an open user namespace that maps the folder's owner to `owner`.

    A namespace needs a process, so a child makes it and stops until it has been opened.
    """
    child = os.fork()
    if child == 0:
        try:
            kernel.unshare(kernel.NEW_USERS)
            os.kill(os.getpid(), signal.SIGSTOP)
        finally:
            os._exit(1)
    _, status = os.waitpid(child, os.WUNTRACED)
    if not os.WIFSTOPPED(status):
        raise OSError("no user namespaces")
    try:
        kernel.write(f"/proc/{child}/uid_map", f"{folder.st_uid} {owner} 1")
        kernel.write(f"/proc/{child}/gid_map", f"{folder.st_gid} {owner} 1")
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _hide(root: str, hidden: list[str]) -> None:
    """Makes paths under a staged folder absent. None of the paths may lie inside another.

    The folder that holds a path is covered by a mask, which is a layer with a whiteout for it. A
    deeper path uses the mask of a folder above it, if there is one.
    """
    paths = [os.path.join(root, path) for path in hidden]
    masks: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: path.count("/")):
        masked_above = [folder for folder in masks if path.startswith(folder + "/")]
        if masked_above:
            folder = masked_above[0]
        else:
            folder = os.path.dirname(path)
            masks[folder] = f"{root}.{len(masks)}"
        whiteout = os.path.join(masks[folder], os.path.relpath(path, folder))
        os.makedirs(os.path.dirname(whiteout), exist_ok=True)
        os.mknod(whiteout, stat.S_IFCHR, 0)
    for folder, mask in masks.items():
        _cover(folder, mask)


def _hide_origin(root: str) -> None:
    """Covers a bind mount with an empty overlay, so that its host path is not shown.

    The table of mounts names the folder behind a bind mount, and not the one behind an overlay.
    """
    with open("/proc/self/mountinfo", "rb") as file:
        has_mounts = f" {root}/".encode() in file.read()  # An overlay would leave those out.
    if not has_mounts:
        with contextlib.suppress(OSError):
            os.mkdir(f"{root}.top")
            _cover(root, f"{root}.top")


def _cover(folder: str, mask: str) -> None:
    """Mounts a read-only overlay on a folder, with `mask` as the layer above its files."""
    os.mkdir(f"{mask}.lower")
    kernel.mount(folder, f"{mask}.lower", flags=kernel.BIND)
    kernel.mount("overlay", folder, "overlay", kernel.READ_ONLY, f"lowerdir={mask}:{mask}.lower")
