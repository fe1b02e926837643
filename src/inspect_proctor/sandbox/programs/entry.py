"""Moves init into an image, for a sandbox that has one as its root. `root` says why it must move.

After the move, nothing of the host is mounted but what the policy shows.
"""

from __future__ import annotations

import os
import sys

from . import kernel, layout

_ROOT_CAPABILITIES = 0b111011
"""Root needs CHOWN, DAC_OVERRIDE, FOWNER, FSETID and KILL for the sandbox's files and processes."""


def enter() -> None:
    """Makes the image the root folder, and drops the capabilities that this took."""
    _stop_loading_code()
    kernel.unshare(kernel.NEW_MOUNTS)
    kernel.mount(layout.IMAGE, layout.IMAGE, flags=kernel.BIND | kernel.RECURSIVE)
    kernel.change_root(layout.IMAGE)
    if os.getuid() == 0:
        _lock_own_proc_folder()
        kernel.keep_capabilities(_ROOT_CAPABILITIES)
    else:
        kernel.keep_capabilities(0)


def _stop_loading_code() -> None:
    """Keeps Python and libc from loading code from the image, whose files are the agent's."""
    os.strerror(1)  # This makes libc load what it needs for messages now.
    for import_setting in (sys.path, sys.meta_path, sys.path_hooks):
        import_setting.clear()


def _lock_own_proc_folder() -> None:
    """Makes /proc/1 read-only, or root could mark init as the first to be killed for memory."""
    kernel.mount("/proc/1", "/proc/1", flags=kernel.BIND)
    locked = kernel.NO_SUID | kernel.NO_DEVICES | kernel.NO_PROGRAMS | kernel.READ_ONLY
    kernel.mount("none", "/proc/1", flags=kernel.REMOUNT | kernel.BIND | locked)
