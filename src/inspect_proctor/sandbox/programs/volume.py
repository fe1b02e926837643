"""Mounts the one tmpfs that holds all that a sandbox writes, and the overlays that write to it.

That file system is called the volume. Its size is the sandbox's disk limit.
"""

from __future__ import annotations

import os

from . import kernel
from .stage import VOLUME

ROOT = f"{VOLUME}/root"
FLAGS = kernel.NO_SUID | kernel.NO_DEVICES


def mount(target: str, disk: int) -> None:
    """Mounts an empty file system of `disk` bytes."""
    kernel.mount("tmpfs", target, "tmpfs", FLAGS, f"mode=755,{_size_options(disk)}")


def resize(target: str, disk: int) -> None:
    """Changes the size of a file system that `mount` made to `disk` bytes."""
    kernel.mount("tmpfs", target, flags=kernel.REMOUNT | FLAGS, options=_size_options(disk))


def set_read_only(workspace: str, read_only: bool) -> None:
    """Remounts the workspace, which has to be a file system of its own."""
    flags = kernel.REMOUNT | FLAGS
    if read_only:
        flags |= kernel.READ_ONLY
    kernel.mount("none", ROOT + workspace, flags=flags)


def overlay(layers: list[str], target: str, owner: int | None, suffix: str = "") -> int:
    """Mounts a copy-on-write view of layers, topmost first, and returns its open upper layer.

    A second overlay on the same volume needs a `suffix` for the names of its folders.
    """
    upper, work = f"{VOLUME}/upper{suffix}", f"{VOLUME}/work{suffix}"
    os.mkdir(upper)
    os.mkdir(work)
    give_away(upper, owner)
    # With redirects, a renamed folder's files would move without showing in the upper layer.
    mode = "userxattr" if owner is None else "redirect_dir=nofollow,metacopy=off"
    lower = ":".join(map(_escape_option, layers))
    options = f"lowerdir={lower},upperdir={upper},workdir={work},{mode}"
    kernel.mount("overlay", target, "overlay", FLAGS, options)
    # The layer is opened through a mount that is then detached, so that ".." leads nowhere.
    kernel.mount(upper, upper, flags=kernel.BIND)
    opened = os.open(upper, os.O_RDONLY)
    kernel.detach(upper)
    return opened


def give_away(top: str, owner: int | None) -> None:
    """Makes `owner` the owner of a folder and all that is in it, unless it is None."""
    if owner is None:
        return
    for folder, _, names in os.walk(top):
        for name in (".", *names):
            os.lchown(os.path.join(folder, name), owner, owner)


def _escape_option(path: str) -> str:
    """Escapes the characters that separate an overlay's options and layers."""
    return path.replace("\\", "\\\\").replace(":", "\\:").replace(",", "\\,")


def _size_options(disk: int) -> str:
    return f"size={disk},nr_inodes={disk // 4096 + 4096}"
