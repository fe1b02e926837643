"""Wraps the Linux system calls that sandboxes need and that Python 3.9 has no function for."""

from __future__ import annotations

import ctypes
import os
import struct

# These are the flags of unshare(2).
NEW_MOUNTS = 0x20000  # CLONE_NEWNS
NEW_USERS = 0x10000000  # CLONE_NEWUSER
NEW_NETWORK = 0x40000000  # CLONE_NEWNET

# These are the flags of mount(2).
READ_ONLY = 1  # MS_RDONLY
NO_SUID = 2  # MS_NOSUID
NO_DEVICES = 4  # MS_NODEV
NO_PROGRAMS = 8  # MS_NOEXEC
REMOUNT = 32  # MS_REMOUNT
BIND = 0x1000  # MS_BIND
RECURSIVE = 0x4000  # MS_REC
PRIVATE = 0x40000  # MS_PRIVATE

# The rest have the names that they have in the kernel's headers.
_SYS_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_SYS_OPEN_TREE = 428
_SYS_MOVE_MOUNT = 429
_SYS_MOUNT_SETATTR = 442
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_MNT_DETACH = 2
_OPEN_TREE_CLONE = 1
_MOVE_MOUNT_F_EMPTY_PATH = 4
_MOUNT_ATTR_IDMAP = 0x100000
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_CAPBSET_READ = 23
_PR_CAPBSET_DROP = 24
_LINUX_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _raise_on_error(result: int, what: str) -> int:
    """Returns a call's result, or raises its errno as an `OSError` that names the call."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), what)
    return result


def write(path: str, text: str) -> None:
    """Writes a setting to a file in /proc."""
    with open(path, "w") as file:
        file.write(text)


def unshare(namespaces: int) -> None:
    """Moves this process into new namespaces of the kinds that the flags name."""
    _raise_on_error(_libc.unshare(namespaces), "unshare")


def join(namespace: int) -> None:
    """Moves this process into the namespace that an open descriptor stands for."""
    _raise_on_error(_libc.setns(namespace, 0), "setns")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    """Calls mount(2). `kind` is the type of the file system."""
    arguments = [os.fsencode(text) for text in (source, target, kind)]
    result = _libc.mount(*arguments, ctypes.c_ulong(flags), os.fsencode(options))
    _raise_on_error(result, f"mount {kind or source} on {target}")


def detach(target: str) -> None:
    """Unmounts a folder. Descriptors that are open in it keep working."""
    _raise_on_error(_libc.umount2(os.fsencode(target), _MNT_DETACH), f"umount {target}")


def change_root(folder: str) -> None:
    """Makes a mount point the root folder, and unmounts the old root."""
    pivot_root = _SYS_PIVOT_ROOT[os.uname().machine]
    os.chdir(folder)
    _raise_on_error(_libc.syscall(pivot_root, b".", b"."), "pivot_root")
    detach(".")
    os.chdir("/")


def keep_capabilities(kept: int) -> None:
    """Gives up every capability outside the bit mask for good, here and in every child."""
    capability = 0
    while _libc.prctl(_PR_CAPBSET_READ, capability, 0, 0, 0) >= 0:
        if not kept & (1 << capability):
            _raise_on_error(_libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0), "prctl")
        capability += 1
    header = ctypes.create_string_buffer(struct.pack("Ii", _LINUX_CAPABILITY_VERSION_3, 0))
    # The effective and permitted sets get the mask, and the inheritable set is emptied.
    _raise_on_error(_libc.capset(header, struct.pack("6I", kept, kept, 0, 0, 0, 0)), "capset")


def mount_with_owners(source: str, target: str, users: int) -> None:
    """Binds a folder, with its files' owners mapped through the open user namespace `users`."""
    tree = _libc.syscall(
        _SYS_OPEN_TREE, _AT_FDCWD, os.fsencode(source), _OPEN_TREE_CLONE | _AT_RECURSIVE
    )
    _raise_on_error(tree, "open_tree")
    try:
        attributes = struct.pack("4Q", _MOUNT_ATTR_IDMAP, 0, 0, users)
        size = ctypes.c_size_t(len(attributes))
        result = _libc.syscall(_SYS_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, attributes, size)
        _raise_on_error(result, "mount_setattr")
        result = _libc.syscall(
            _SYS_MOVE_MOUNT, tree, b"", _AT_FDCWD, os.fsencode(target), _MOVE_MOUNT_F_EMPTY_PATH
        )
        _raise_on_error(result, "move_mount")
    finally:
        os.close(tree)


def hide_process(name: bytes) -> None:
    """Lists this process under another name, and keeps others from reading or tracing it."""
    with open("/proc/self/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    # These are the addresses of the command line in memory, which /proc shows to everyone.
    start, end = map(int, fields[45:47])
    ctypes.memmove(start, name.ljust(end - start, b"\0"), end - start)
    _raise_on_error(_libc.prctl(_PR_SET_NAME, os.path.basename(name), 0, 0, 0), "prctl")
    _raise_on_error(_libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0), "prctl")
