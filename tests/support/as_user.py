"""When root runs `python as_user.py ARGS`, it runs `python ARGS` as an ordinary user.

The Python and the checkout may lie in a folder that only root can enter. So in a mount namespace
of its own, this covers such a folder with an open one that holds just what is needed.
"""

import os
import sys
from pathlib import Path

from inspect_proctor.sandbox.programs import kernel

NOBODY = 65534


def make_reachable(needed):
    """Covers each closed folder above the paths with an open one, and mounts them inside it."""
    sources = {path: os.open(path, os.O_PATH) for path in needed}
    for path, fd in sorted(sources.items()):
        for parent in reversed(path.parents):
            if parent.exists() and not parent.stat().st_mode & 0o001:
                kernel.mount("tmpfs", str(parent), "tmpfs", options="mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            kernel.mount(f"/proc/self/fd/{fd}", str(path), flags=kernel.BIND | kernel.RECURSIVE)


if __name__ == "__main__":
    kernel.unshare(kernel.NEW_MOUNTS)
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)
    os.umask(0o022)
    checkout = Path(__file__).resolve().parents[2]
    make_reachable({Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), checkout})
    os.chdir(checkout)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
    environment = {"PATH": path, "HOME": "/nonexistent", "USER": "nobody", "LANG": "C.UTF-8"}
    os.execve(sys.executable, [sys.executable, "-B", *sys.argv[1:]], environment)
