"""Keeps files that are made from private items out of git."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files import write

_GIT_TIMEOUT_SECONDS = 30
_NOT_IGNORED, _IGNORED = 1, 0
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""A git hook sets these for its own repository, which need not be the one that holds the path."""


def is_in_private_folder(path: Path) -> bool:
    """Whether the path is, or lies in, a folder that `outputs.make_private` has marked."""
    real = Path(os.path.realpath(path))
    return any(_is_marked(folder) for folder in (real, *real.parents))


def git_would_take(file: Path) -> bool:
    """Whether the file is tracked, or `git add -A` would add it. It need not exist yet."""
    real = Path(os.path.realpath(file))
    top = next((each for each in real.parents if os.path.lexists(each / ".git")), None)
    if top is None:
        return False
    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", "--", real],
            cwd=top,
            env=environment | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return not is_in_private_folder(real)
    if done.returncode in (_IGNORED, _NOT_IGNORED):
        return done.returncode == _NOT_IGNORED
    if b"not a git repository (or any" in done.stderr:
        return False
    # Where git cannot say, only a folder with Proctor's own .gitignore is known to be safe.
    return not is_in_private_folder(real)


def keep_private(file: Path) -> None:
    """Prepares a file whose place is fixed, such as beside a log, to have private items added."""
    if git_would_take(file):
        _ignore_in_git(file)
        if git_would_take(file):
            raise InputError(
                f"{file} would hold private items, and git does not ignore it. Nothing was added. "
                f"If it is tracked, run: git rm --cached {shlex.quote(str(file))}"
            )
    write.restrict_to_owner(file)


def _ignore_in_git(file: Path) -> None:
    rules = file.parent / ".gitignore"
    pattern = re.sub(r"([\\*?\[ ])", r"\\\1", file.name)
    try:
        with rules.open("ab") as stream:
            stream.write(os.fsencode(f"\n# Holds private items from a vault.\n/{pattern}\n"))
    except OSError as error:
        raise write.failure(rules, error) from error


def _is_marked(folder: Path) -> bool:
    note = folder / "PRIVATE.txt"
    try:
        return note.is_file() and b"private items from a vault" in note.read_bytes()
    except OSError:
        return False
