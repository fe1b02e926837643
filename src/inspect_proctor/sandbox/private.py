"""Which host paths belong to the harness, and so must be out of an agent's sight."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from platformdirs import user_cache_path, user_config_path, user_data_path

from inspect_proctor.errors import InputError
from inspect_proctor.policy.keys import SandboxRules
from inspect_proctor.sandbox.mirroring import shown_at
from inspect_proctor.sandbox.programs import layout

RUN_MARKER = "proctor-run.json"
"""The file that every run folder holds."""

_LOG = re.compile(
    r".*\.eval|.*\.reviews\.jsonl|\d{4}-\d\d-\d\dT[\d\-+]+_.+_\w{22}\.json|proctor\.toml", re.DOTALL
)
_CACHE_VARIABLES = (
    "HF_DATASETS_CACHE HF_HOME HF_HUB_CACHE INSPECT_CACHE_DIR INSPECT_EVALS_CACHE_DIR "
    "INSPECT_LOG_DIR PIP_CACHE_DIR UV_CACHE_DIR"
)


def harness_paths() -> set[Path]:
    """The harness's packages, caches, logs and keys."""
    here = Path.cwd()
    paths = {
        Path(__file__).parents[1],
        user_cache_path(),
        user_config_path("proctor"),
        user_data_path("inspect_ai"),
        user_data_path("inspect_scout"),
        *(Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))),
        *(Path(sysconfig.get_path("scripts"), name) for name in ("inspect", "proctor", "scout")),
        *(Path(os.environ[name]) for name in _CACHE_VARIABLES.split() if os.environ.get(name)),
        *(folder / ".env" for folder in (here, *here.parents)),
    }
    if os.path.isfile(key := os.environ.get("PROCTOR_VAULT_KEY", "")):
        paths.add(Path(key))
    if sys.prefix != sys.base_prefix:
        paths.add(Path(sys.prefix))
    inspect = getattr(sys.modules.get("inspect_ai"), "__file__", None)
    return paths | {Path(inspect).parent} if inspect else paths


class Privacy:
    """Decides what to leave out of the folders that a policy shows.

    A folder that the policy names inside a private one is shown, since the user chose it. Naming
    the private folder itself is refused, unless it is only the folder that a task lies in.
    """

    def __init__(self, paths: Iterable[Path], task_folders: Iterable[Path] = ()) -> None:
        self._paths = {path.resolve() for path in (*harness_paths(), *paths)}
        self._task_folders = {folder.resolve() for folder in task_folders}

    def check(self, rules: SandboxRules) -> None:
        shown = [("sandbox.mounts", folder) for folder in rules.mounts]
        if rules.workspace:
            shown.append(("sandbox.workspace", rules.workspace))
        for key, folder in shown:
            if not folder.is_dir():
                raise InputError(f"{key}: there is no folder {folder}.")
            if folder.resolve() in self._paths or (folder / RUN_MARKER).exists():
                raise InputError(
                    f"{key}: {folder} belongs to the harness, and agents may not see it. "
                    "Put what they need in a folder of its own."
                )
        own = [Path(path) for path in (*layout.WRITABLE, *layout.BUILT, *layout.SYSTEM)]
        for folder in map(shown_at, rules.mounts):
            if any(path.is_relative_to(folder) for path in own) or any(
                folder.is_relative_to(path) for path in (*layout.BUILT, "/sys", layout.WORKSPACE)
            ):
                raise InputError(
                    f"sandbox.mounts: {folder} would take the place of the sandbox's own folders. "
                    "Name a folder elsewhere, or a deeper one."
                )

    def hidden_in(self, folder: Path, *, search: bool = True) -> list[str]:
        """The paths to leave out of a folder, relative to it. None lies in another.

        With `search`, logs and run folders from any time are looked for too.
        """
        root = folder.resolve()
        paths = self._paths | self._task_folders | (set(_results_in(root)) if search else set())
        inside = {path for path in paths if root in path.parents and os.path.lexists(path)}
        outermost = (path for path in inside if inside.isdisjoint(path.parents))
        return sorted(str(path.relative_to(root)) for path in outermost)


def _results_in(root: Path) -> Iterator[Path]:
    for name, folders, files in os.walk(root):
        folder = Path(name)
        logs = [file for file in files if _LOG.fullmatch(file)]
        # A folder of logs goes whole, because a live log is written under temporary names.
        is_ours = not {RUN_MARKER, "proctor-experiment.json", "vault.age"}.isdisjoint(files)
        if folder != root and (is_ours or (logs and len(logs) * 2 > len(files))):
            folders.clear()
            yield folder
        else:
            yield from (folder / log for log in logs)
