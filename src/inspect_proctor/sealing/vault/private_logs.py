"""Keeps one of Inspect's logs from other users and from git, in a folder that is the user's."""

from contextlib import suppress
from pathlib import Path

from inspect_ai.log import EvalSpec
from platformdirs import user_data_path

from inspect_proctor.files.privacy import gitignore_pattern, ignore_in_git
from inspect_proctor.vault.storage.keys import repository_of

_DRAFTS = "/.inspect_tmp_*"
"""Inspect writes a log under such a name first, and a kill can leave it behind."""
_EVAL_SET_INDEX = "logs.json"
"""This file repeats each log's header, which has the samples' ids and the solver's prompts."""


def protect_inspects_data() -> None:
    """Makes Inspect's data folder private. Running samples and their traces lie there."""
    user_data_path("inspect_ai", ensure_exists=True).chmod(0o700)


def protect_log(location: str, spec: EvalSpec) -> None:
    """Makes a log private, with the files that Inspect writes beside it.

    Inspect keeps a log's mode when it writes it again. A log in a bucket has the bucket's rules.
    """
    path = location.removeprefix("file://")
    if "://" in path:
        return
    log = Path(path)
    log.chmod(0o600)
    # The task's id is also in the names of its retries' logs, and of one that Inspect recovers.
    for related in log.parent.glob(f"*{spec.task_id}*"):
        related.chmod(0o700 if related.is_dir() else 0o600)
    patterns = [gitignore_pattern(log.name), f"/*{spec.task_id}*", _DRAFTS]
    if spec.config.log_shared:
        buffer = log.parent / ".buffer" / log.stem
        buffer.mkdir(parents=True, exist_ok=True)
        buffer.chmod(0o700)
        patterns.append(gitignore_pattern(f".buffer/{log.stem}"))
    if spec.eval_set_id:
        index = log.with_name(_EVAL_SET_INDEX)
        with suppress(FileExistsError), index.open("x") as file:
            file.write("{}")
        index.chmod(0o600)
        patterns.append(gitignore_pattern(index.name))
    try:
        ignore_in_git(log.parent, patterns)
    except PermissionError:
        # In a shared folder the file may be another user's. That matters only in a repository.
        if repository_of(log.parent):
            raise
