"""Turns a child process of the keeper into one sandbox.

The child makes its network and its writable file system, and then becomes bubblewrap. Bubblewrap
makes the other namespaces, and starts `init` in them.
"""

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
_ISOLATION_ARGUMENTS = (
    "--unshare-user --unshare-ipc --unshare-pid --unshare-uts --unshare-cgroup-try "
    "--disable-userns --cap-drop ALL --new-session --as-pid-1 --die-with-parent "
    f"--hostname {layout.HOSTNAME}"
)

# Each module comes after those that it imports. They are passed in as bytecode, so that an agent
# finds no source to read.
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
    """Returns init's modules in the form that `_LOADER` reads, without their docstrings."""
    modules = []
    for name in _INIT_MODULES.split():
        source = Path(__file__).with_name(f"{name}.py").read_text()
        modules.append((name, compile(source, name, "exec", optimize=2)))
    return marshal.dumps(modules)


@dataclass
class RunPlan:
    """The settings that are the same for every sandbox of a run."""

    bubblewrap: str
    init: bytes
    folders: dict[str, str]
    """This maps each read-only folder of a sandbox to its source on the stage."""
    host_uid: int | None
    """Sandboxes run as this host user, or as the keeper's own if it is None."""
    has_workspace: bool
    overlay: bool
    read_only: bool
    memory: int
    disk: int
    processes: int


def become_sandbox(plan: RunPlan, control: int, network: int | None, root: Root | None) -> NoReturn:
    """Replaces this process with a sandbox whose init serves the socket `control`.

    `network` is another sandbox's open network namespace, if the two are to share a loopback.
    `root` is the image to run in, if there is one.
    """
    kernel.unshare(kernel.NEW_MOUNTS)
    if network is None:
        _new_loopback()
    else:
        kernel.join(network)
    volume.mount(VOLUME, plan.disk)
    if root:
        uppers = root.mount(plan.host_uid, plan.read_only)
        mount_arguments = root.arguments(plan.folders)
    else:
        uppers = _mount_folders(plan)
        mount_arguments = _bubblewrap_arguments(plan)
    if plan.host_uid is not None:
        os.setgroups([])
        os.setgid(plan.host_uid)
        os.setuid(plan.host_uid)

    settings = {
        "control": control,
        "uppers": uppers,
        "skip": [*_read_only_folders(plan, root), "/proc", "/dev"],
        "copied": _copied_folder(plan, root),
        "enter": root is not None and root.enter,
        "memory": plan.memory,
        "processes": plan.processes,
    }
    init_fd = _memory_file(plan.init)
    seccomp_fd = _memory_file(seccomp.program(for_root=root is not None and root.uid == 0))
    for fd in (control, *uppers.values()):
        os.set_inheritable(fd, True)
    options = [*_ISOLATION_ARGUMENTS.split(), *mount_arguments, "--seccomp", str(seccomp_fd)]
    python = [os.path.realpath(sys.executable), "-ISB", "-Xutf8", "-c", _LOADER]
    init_command = [*python, str(init_fd), json.dumps(settings)]
    os.execve(plan.bubblewrap, ["bwrap", *options, *init_command], {})


def disks(plan: RunPlan, root: Root | None) -> list[str]:
    """Returns the mount points of the file systems that an agent can fill."""
    if _copied_folder(plan, root) == layout.WORKSPACE:
        return [VOLUME, WORKSPACE]
    return [VOLUME]


def _read_only_folders(plan: RunPlan, root: Root | None) -> list[str]:
    """Returns the places in the sandbox where host folders are mounted."""
    if root is None:
        return list(plan.folders)
    if root.enter:
        return list(root.mounts)
    return [*filter(os.path.isdir, layout.SYSTEM), "/etc"]


def _copied_folder(plan: RunPlan, root: Root | None) -> str | None:
    """Returns the folder that holds the seed's files with no overlay, if there is one."""
    if root and root.direct:
        return "/"
    if root is None and plan.has_workspace and not plan.overlay:
        return layout.WORKSPACE
    return None


def _new_loopback() -> None:
    """Moves this process into a new network namespace, and brings its loopback up."""
    set_flags = 0x8914  # SIOCSIFFLAGS
    up = 1  # IFF_UP
    kernel.unshare(kernel.NEW_NETWORK)
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
    with contextlib.suppress(OSError):  # Without it, a server needs a port above 1023.
        kernel.write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")


def _mount_folders(plan: RunPlan) -> dict[str, int]:
    """Makes every folder that the agent can write to.

    Returns the open upper layer of the workspace's overlay, by its place, if there is an overlay.
    """
    for folder in (*layout.WRITABLE, *plan.folders):
        os.makedirs(ROOT + folder, exist_ok=True)
    for folder in ("/tmp", "/var/tmp", layout.SHARED_MEMORY):
        os.chmod(ROOT + folder, 0o1777)
    volume.give_away(VOLUME, plan.host_uid)

    if not plan.has_workspace and not plan.read_only:
        return {}
    if not plan.overlay:
        # The workspace gets a file system of its own, so that it can be made read-only.
        volume.mount(WORKSPACE, plan.disk)
        shutil.copytree(SEED, WORKSPACE, symlinks=True, dirs_exist_ok=True)
        volume.give_away(WORKSPACE, plan.host_uid)
        return {}
    return {layout.WORKSPACE: volume.overlay([SEED], WORKSPACE, plan.host_uid)}


def _bubblewrap_arguments(plan: RunPlan) -> list[str]:
    """Returns the user and the mounts for a sandbox on the host's own programs."""
    arguments = f"--uid {layout.UID} --gid {layout.UID} --bind {ROOT} /".split()
    # A mount point cannot be renamed, so nothing can take a read-only folder's place.
    parents: set[str] = set()
    for folder in plan.folders:
        parents.update(map(str, Path(folder).parents))
    for parent in sorted(parents - {"/"}):
        arguments += ["--bind", ROOT + parent, parent]
    for folder, source in sorted(plan.folders.items()):
        arguments += ["--ro-bind", source, folder]
    arguments += ["--proc", "/proc", "--dev", "/dev"]
    arguments += ["--bind", ROOT + layout.SHARED_MEMORY, layout.SHARED_MEMORY]
    return [*arguments, "--remount-ro", "/dev", "--chdir", "/"]


def _memory_file(data: bytes) -> int:
    """Returns an inheritable descriptor from which the data can be read."""
    fd = os.memfd_create("data", 0)
    os.write(fd, data)
    os.lseek(fd, 0, os.SEEK_SET)
    return fd
