"""Finds what a failed trial names that this machine has and its sandbox lacks. It runs nothing."""

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable
from importlib.machinery import PathFinder
from itertools import islice
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.policy.schema import Policy, SandboxRules
from inspect_proctor.sandbox import workspace_copy
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.sealing import private_files

MAX_MOUNTED_ENTRIES = 10_000
_MAX_PATHS = 20
_ABSOLUTE_PATH = re.compile(r"(?<![\w.:/~})-])(?:/[\w.+@-]*[\w+@-]){2,}")
_MISSING_MODULE = re.compile(r"No module named '?(\w+)")
_MISSING_PROGRAM = re.compile(r"([\w.+-]+): (?:command )?not found")
_VARIABLE = re.compile(r"""(?:\$\{?|environ\[["']|environ\.get\(["']|getenv\(["'])([A-Z]\w*)""")


def hidden_paths(text: str, policy: Policy) -> list[Path]:
    """Returns the absolute paths in a text that exist on the host and in no sandbox."""
    shown = [*layout.SYSTEM, *layout.BUILT, layout.WORKSPACE, "/sys"]
    shown += map(str, policy.sandbox.mounts)
    paths = []
    for name in dict.fromkeys(_ABSOLUTE_PATH.findall(text)):
        path = Path(name)
        is_shown = name in layout.WRITABLE or any(map(path.is_relative_to, shown))
        if not is_shown and os.path.exists(path):
            paths.append(path)
    return paths[:_MAX_PATHS]


def mountable_folders(paths: Iterable[Path], policy: Policy) -> list[Path]:
    """Returns the folders of those paths that an audit may show, read-only, without being asked."""
    folders = {path if path.is_dir() else path.parent for path in paths}
    safe = {folder for folder in folders if _is_safe_to_show(folder, policy)}
    return sorted(folder for folder in safe if safe.isdisjoint(folder.parents))


def packages_and_programs(output: str) -> list[str]:
    """Returns what an error says is missing, and the harness has."""
    modules = [name for name in _MISSING_MODULE.findall(output) if PathFinder.find_spec(name)]
    programs = [name for name in _MISSING_PROGRAM.findall(output) if shutil.which(name)]
    return modules + programs


def variables(text: str, in_sandbox: Collection[str]) -> list[str]:
    """Returns the variables that a text reads, and that only the host sets."""
    only_here = os.environ.keys() - {*in_sandbox, *layout.ENVIRONMENT}
    return [f"${name}" for name in _VARIABLE.findall(text) if name in only_here]


def _is_safe_to_show(folder: Path, policy: Policy) -> bool:
    """Returns whether a folder is small, holds only plain files, and is nothing private."""
    real = folder.resolve()
    # The home folder and folders such as ~/.ssh hold the user's keys.
    in_dot_folder = any(name.startswith(".") for name in real.parts)
    if in_dot_folder or Path.home().resolve().is_relative_to(real):
        return False
    try:
        private_files.hidden_paths_for(policy, None).check(SandboxRules(mounts=(folder,)))
        entries = islice(workspace_copy.walk(real, ()), MAX_MOUNTED_ENTRIES + 1)
        modes = [entry.stat(follow_symlinks=False).st_mode for _, entry in entries]
    except (InputError, OSError):
        return False
    # A read-only mount does not stop writes to a socket, a pipe or a device.
    kinds = {stat.S_IFMT(mode) for mode in modes}
    return len(modes) <= MAX_MOUNTED_ENTRIES and kinds <= {stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK}
