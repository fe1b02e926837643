"""The one file system that holds all that a sandbox writes, and the overlays that write to it."""

from __future__ import annotations

import os

from . import kernel
from .stage import VOLUME

ROOT = f"{VOLUME}/root"
FLAGS = kernel.NO_SUID | kernel.NO_DEVICES


def mount(target: str, disk: int) -> None:
    kernel.mount("tmpfs", target, "tmpfs", FLAGS, f"mode=755,{_size(disk)}")


def resize(target: str, disk: int) -> None:
    kernel.mount("tmpfs", target, flags=kernel.REMOUNT | FLAGS, options=_size(disk))


def set_read_only(workspace: str, read_only: bool) -> None:
    flags = kernel.REMOUNT | FLAGS | (kernel.READ_ONLY if read_only else 0)
    kernel.mount("none", ROOT + workspace, flags=flags)


def overlay(layers: list[str], target: str, owner: int | None, suffix: str = "") -> int:
    """Mount a copy-on-write view of layers, topmost first. Returns its upper layer."""
    upper, work = f"{VOLUME}/upper{suffix}", f"{VOLUME}/work{suffix}"
    os.mkdir(upper)
    os.mkdir(work)
    give_away(upper, owner)
    # With redirects, a renamed folder's files would move without showing in the upper layer.
    mode = "userxattr" if owner is None else "redirect_dir=nofollow,metacopy=off"
    lower = ":".join("".join(f"\\{x}" if x in "\\:," else x for x in layer) for layer in layers)
    options = f"lowerdir={lower},upperdir={upper},workdir={work},{mode}"
    kernel.mount("overlay", target, "overlay", FLAGS, options)
    # Opened through a mount that is then detached, so that ".." leads nowhere.
    kernel.mount(upper, upper, flags=kernel.BIND)
    opened = os.open(upper, os.O_RDONLY)
    kernel.detach(upper)
    return opened


def give_away(top: str, owner: int | None) -> None:
    if owner is not None:
        for folder, _, names in os.walk(top):
            for name in (".", *names):
                os.lchown(os.path.join(folder, name), owner, owner)


def _size(disk: int) -> str:
    return f"size={disk},nr_inodes={disk // 4096 + 4096}"
