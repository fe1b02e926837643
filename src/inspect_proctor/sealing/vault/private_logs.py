"""Keeps one of Inspect's logs from other users and from git, in a folder that is the user's."""

import re
from contextlib import suppress
from pathlib import Path

from inspect_ai.log import EvalSpec
from platformdirs import user_data_path

_COMMENT = "# Holds private items from a vault."
_DRAFTS = "/.inspect_tmp_*"
"""Inspect writes a log under such a name first, and a kill can leave it behind."""
_EVAL_SET_INDEX = "logs.json"
"""It repeats each log's header, which has the samples' ids and the solver's prompts."""


def protect_inspects_data() -> None:
    """Inspect keeps running samples there, and traces that name them."""
    user_data_path("inspect_ai", ensure_exists=True).chmod(0o700)


def protect_log(location: str, spec: EvalSpec) -> None:
    """Inspect keeps a log's mode when it writes it again. A bucket has its own rules."""
    log = Path(location.removeprefix("file://"))
    if "://" in location.removeprefix("file://"):
        return
    log.chmod(0o600)
    # The task's id is also in the names of its retries' logs, and of one that Inspect recovers.
    for related in log.parent.glob(f"*{spec.task_id}*"):
        related.chmod(0o700 if related.is_dir() else 0o600)
    patterns = [_pattern(log.name), f"/*{spec.task_id}*", _DRAFTS]
    if spec.config.log_shared:
        buffer = log.parent / ".buffer" / log.stem
        buffer.mkdir(parents=True, exist_ok=True)
        buffer.chmod(0o700)
        patterns.append(_pattern(f".buffer/{log.stem}"))
    if spec.eval_set_id:
        index = log.with_name(_EVAL_SET_INDEX)
        with suppress(FileExistsError), index.open("x") as file:
            file.write("{}")
        index.chmod(0o600)
        patterns.append(_pattern(index.name))
    _ignore(log.parent, patterns)


def _pattern(name: str) -> str:
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", name)


def _ignore(folder: Path, patterns: list[str]) -> None:
    file = folder / ".gitignore"
    try:
        with file.open("a+", errors="replace") as stream:
            stream.seek(0)
            present = stream.read().splitlines()
            if missing := [pattern for pattern in patterns if pattern not in present]:
                stream.write("\n".join(["", _COMMENT, *missing, ""]))
    except PermissionError:
        # In a shared folder the file may be another user's. That matters only in a repository.
        if any((parent / ".git").exists() for parent in file.resolve().parents):
            raise
