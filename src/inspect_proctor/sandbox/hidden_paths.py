"""Decides which host paths belong to the harness, and so must be hidden from an agent.

These are its packages, caches, keys and logs, and the task's own files. They are left out wherever
they lie in the workspace, in a mount or in a system folder.
"""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from platformdirs import user_cache_path, user_config_path, user_data_path

from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.sandbox.worker_paths import shown_at

RUN_MARKER = kinds.RUN_FOLDER.marker
"""Every run folder holds a file of this name."""
_FOLDER_MARKERS = frozenset(kind.marker for kind in kinds.FOLDER_KINDS)
"""A folder that holds one of these is a run, an experiment or a vault."""

_RESULT_FILE = re.compile(
    r".*\.eval|.*\.reviews\.jsonl|\d{4}-\d\d-\d\dT[\d\-+]+_.+_\w{22}\.json|proctor\.toml", re.DOTALL
)
_CACHE_VARIABLES = (
    "HF_DATASETS_CACHE HF_HOME HF_HUB_CACHE INSPECT_CACHE_DIR INSPECT_EVALS_CACHE_DIR "
    "INSPECT_LOG_DIR PIP_CACHE_DIR UV_CACHE_DIR"
)


def harness_paths() -> set[Path]:
    """Returns the paths of the harness's packages, caches, logs and keys."""
    here = Path.cwd()
    paths = {
        Path(__file__).parents[1],
        user_cache_path(),
        user_config_path("proctor"),
        user_data_path("proctor"),
        user_data_path("inspect_ai"),
        user_data_path("inspect_scout"),
        *(Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))),
        *(Path(sysconfig.get_path("scripts"), name) for name in ("inspect", "proctor", "scout")),
        *(Path(os.environ[name]) for name in _CACHE_VARIABLES.split() if os.environ.get(name)),
        *(folder / ".env" for folder in (here, *here.parents)),
    }
    vault_key = os.environ.get("PROCTOR_VAULT_KEY", "")
    if os.path.isfile(vault_key):
        paths.add(Path(vault_key))
    if sys.prefix != sys.base_prefix:
        paths.add(Path(sys.prefix))
    inspect_file = getattr(sys.modules.get("inspect_ai"), "__file__", None)
    if inspect_file:
        paths.add(Path(inspect_file).parent)
    return paths


class HiddenPaths:
    """Decides what to leave out of the folders that a policy shows.

    A folder that the policy names inside a private one is shown, since the user chose it. Naming
    the private folder itself is refused, unless it is only the folder that a task lies in.
    """

    def __init__(self, paths: Iterable[Path], task_folders: Iterable[Path] = ()) -> None:
        self._paths = {path.resolve() for path in (*harness_paths(), *paths)}
        self._task_folders = {folder.resolve() for folder in task_folders}

    def check(self, rules: SandboxRules) -> None:
        """Raises `InputError` if the policy names a folder that a sandbox must not show."""
        for folder in rules.mounts:
            self._check_shown("sandbox.mounts", folder)
        if rules.workspace:
            self._check_shown("sandbox.workspace", rules.workspace)
        for folder in map(shown_at, rules.mounts):
            if _overlaps_sandbox_folders(folder):
                raise InputError(
                    f"sandbox.mounts: {folder} would take the place of the sandbox's own folders. "
                    "Name a folder elsewhere, or a deeper one."
                )

    def hidden_in(self, folder: Path, *, search: bool = True) -> list[str]:
        """Returns the paths to leave out of a folder, relative to it. None lies inside another.

        With `search`, it also walks the folder to find the logs and results of any run.
        """
        root = folder.resolve()
        paths = self._paths | self._task_folders
        if search:
            paths.update(_results_in(root))
        inside = {path for path in paths if root in path.parents and os.path.lexists(path)}
        outermost = (path for path in inside if inside.isdisjoint(path.parents))
        return sorted(str(path.relative_to(root)) for path in outermost)

    def _check_shown(self, key: str, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{key}: there is no folder {folder}.")
        if folder.resolve() in self._paths or (folder / RUN_MARKER).exists():
            raise InputError(
                f"{key}: {folder} belongs to the harness, and agents may not see it. "
                "Put what they need in a folder of its own."
            )


def _overlaps_sandbox_folders(mount: Path) -> bool:
    """Returns whether a mount would cover a sandbox's own folder, or lie in a reserved one."""
    own_folders = (*layout.WRITABLE, *layout.BUILT, *layout.SYSTEM)
    if any(Path(folder).is_relative_to(mount) for folder in own_folders):
        return True
    reserved_folders = (*layout.BUILT, "/sys", layout.WORKSPACE)
    return any(mount.is_relative_to(folder) for folder in reserved_folders)


def _results_in(root: Path) -> Iterator[Path]:
    """Yields the logs, reviews, policies, runs, experiments and vaults under a folder."""
    for name, subfolders, files in os.walk(root):
        folder = Path(name)
        result_files = [file for file in files if _RESULT_FILE.fullmatch(file)]
        has_marker = not _FOLDER_MARKERS.isdisjoint(files)
        # A folder of logs is hidden whole, because a live log is written under temporary names.
        is_mostly_logs = len(result_files) * 2 > len(files)
        if folder != root and (has_marker or is_mostly_logs):
            subfolders.clear()
            yield folder
        else:
            yield from (folder / file for file in result_files)
