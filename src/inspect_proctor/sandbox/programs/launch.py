"""Turns a child of the keeper into one sandbox: its volume, its loopback, then bubblewrap."""

from __future__ import annotations

import contextlib
import fcntl
import json
import marshal
import os
import shutil
import socket
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from . import kernel, layout, seccomp, volume
from .root import Root
from .stage import SEED, VOLUME
from .volume import ROOT

WORKSPACE = ROOT + layout.WORKSPACE
_CONFINED = (
    "--unshare-user --unshare-ipc --unshare-pid --unshare-uts --unshare-cgroup-try "
    "--disable-userns --cap-drop ALL --new-session --as-pid-1 --die-with-parent "
    f"--hostname {layout.HOSTNAME}"
)

# In the order of their imports. They travel as bytecode, so that no source is there to read.
_INIT_MODULES = "layout wire kernel entry processes limits commands watch tree files transfer init"
_LOADER = """
import marshal, sys
with open(int(sys.argv[1]), "rb") as file:
    modules = marshal.loads(file.read())
sys.modules["sys_init"] = package = type(sys)("sys_init")
for name, code in modules:
    module = sys.modules["sys_init." + name] = type(sys)("sys_init." + name)
    module.__package__ = "sys_init"
    setattr(package, name, module)
    exec(code, vars(module))
module.main(sys.argv[2])
"""


def compile_init() -> bytes:
    sources = {name: Path(__file__).with_name(f"{name}.py") for name in _INIT_MODULES.split()}
    return marshal.dumps(
        [(name, compile(f.read_text(), name, "exec", optimize=2)) for name, f in sources.items()]
    )


@dataclass
class Blueprint:
    """What is the same for every sandbox of a run."""

    bubblewrap: str
    init: bytes
    folders: dict[str, str]
    host_uid: int | None
    seeded: bool
    overlay: bool
    read_only: bool
    memory: int
    disk: int
    processes: int


def become_sandbox(
    plan: Blueprint, control: int, network: int | None, root: Root | None
) -> NoReturn:
    """`network` is the namespace of another sandbox, to share its loopback. `root` is an image."""
    kernel.unshare(kernel.NEW_MOUNTS)
    if network is None:
        _new_loopback()
    else:
        kernel.join(network)
    volume.mount(VOLUME, plan.disk)
    uppers = root.mount(plan.host_uid, plan.read_only) if root else _mount_folders(plan)
    if plan.host_uid is not None:
        os.setgroups([])
        os.setgid(plan.host_uid)
        os.setuid(plan.host_uid)

    settings = {
        "control": control,
        "uppers": uppers,
        "skip": [*_read_only(plan, root), "/proc", "/dev"],
        "copied": _copied(plan, root),
        "enter": bool(root and root.enter),
        "memory": plan.memory,
        "processes": plan.processes,
    }
    init, rules = _in_memory(plan.init), _in_memory(seccomp.program(bool(root and root.uid == 0)))
    for fd in (control, *uppers.values()):
        os.set_inheritable(fd, True)
    python = [os.path.realpath(sys.executable), "-ISB", "-Xutf8", "-c", _LOADER]
    view = root.arguments(plan.folders) if root else _arguments(plan)
    arguments = [*_CONFINED.split(), *view, "--seccomp", str(rules), *python, str(init)]
    os.execve(plan.bubblewrap, ["bwrap", *arguments, json.dumps(settings)], {})


def disks(plan: Blueprint, root: Root | None) -> list[str]:
    """Where the file systems that an agent can fill are mounted."""
    return [VOLUME, *([WORKSPACE] if _copied(plan, root) == layout.WORKSPACE else [])]


def _read_only(plan: Blueprint, root: Root | None) -> list[str]:
    if root is None:
        return list(plan.folders)
    return list(root.mounts) if root.enter else [*filter(os.path.isdir, layout.SYSTEM), "/etc"]


def _copied(plan: Blueprint, root: Root | None) -> str | None:
    """The folder that holds the seed's files with no overlay, if there is one."""
    if root:
        return "/" if root.direct else None
    return layout.WORKSPACE if plan.seeded and not plan.overlay else None


def _new_loopback() -> None:
    set_flags, up = 0x8914, 1
    kernel.unshare(kernel.NEW_NETWORK)
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
    with contextlib.suppress(OSError):  # Without it, a server needs a port above 1023.
        kernel.write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")


def _mount_folders(plan: Blueprint) -> dict[str, int]:
    """Make everything that the agent can write. Returns the overlay's upper layer, if any."""
    for folder in (*layout.WRITABLE, *plan.folders):
        os.makedirs(ROOT + folder, exist_ok=True)
    for folder in ("/tmp", "/var/tmp", layout.SHARED_MEMORY):
        os.chmod(ROOT + folder, 0o1777)
    volume.give_away(VOLUME, plan.host_uid)

    if not plan.seeded and not plan.read_only:
        return {}
    if not plan.overlay:
        # A file system of its own, so that it can be made read-only.
        volume.mount(WORKSPACE, plan.disk)
        shutil.copytree(SEED, WORKSPACE, symlinks=True, dirs_exist_ok=True)
        volume.give_away(WORKSPACE, plan.host_uid)
        return {}
    return {layout.WORKSPACE: volume.overlay([SEED], WORKSPACE, plan.host_uid)}


def _arguments(plan: Blueprint) -> list[str]:
    arguments = f"--uid {layout.UID} --gid {layout.UID} --bind {ROOT} /".split()
    # A mount point cannot be renamed, so nothing can take a read-only folder's place.
    parents = {str(parent) for folder in plan.folders for parent in Path(folder).parents}
    for parent in sorted(parents - {"/"}):
        arguments += ["--bind", ROOT + parent, parent]
    for folder, source in sorted(plan.folders.items()):
        arguments += ["--ro-bind", source, folder]
    shared = layout.SHARED_MEMORY
    last = f"--proc /proc --dev /dev --bind {ROOT}{shared} {shared} --remount-ro /dev --chdir /"
    return arguments + last.split()


def _in_memory(data: bytes) -> int:
    fd = os.memfd_create("data", 0)
    os.write(fd, data)
    os.lseek(fd, 0, os.SEEK_SET)
    return fd
