"""Keeps files that are made from a vault's private items away from other users and out of git."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files import write

PRIVATE_NOTICE = "PRIVATE.txt"
"""The file by which a private folder is known."""

_GITIGNORE_COMMENT = "# Holds private items from a vault."
PRIVATE_FOLDER_FILES = {
    PRIVATE_NOTICE: (
        "This run holds private items from a vault, in the clear. Only its owner can read the\n"
        "folder, and git ignores it. To share the result, report it with --public.\n"
    ),
    ".gitignore": f"{_GITIGNORE_COMMENT}\n*\n",
}
"""The name and text of each file that `make_private` writes."""

_GIT_TIMEOUT_SECONDS = 30
_STATUS_IGNORED = 0
_STATUS_NOT_IGNORED = 1
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""A git hook sets these for its own repository, which need not be the one that holds the path."""


def make_private(folder: Path) -> None:
    """Prepares a folder that is about to hold a vault's items in the clear."""
    folder.chmod(0o700)
    for name, text in PRIVATE_FOLDER_FILES.items():
        write.replace(folder / name, text.encode())


def is_in_private_folder(path: Path) -> bool:
    """Returns whether the path is, or lies in, a folder that `make_private` has marked."""
    real = Path(os.path.realpath(path))
    return any(_is_marked(folder) for folder in (real, *real.parents))


def restrict_to_owner(file: Path) -> None:
    """Lets only its owner read a file. The file is made if it is not there."""
    try:
        file.touch(0o600)
        file.chmod(0o600)
    except OSError as error:
        raise write.failure(file, error) from error


def open_for_owner(file: str | Path, flags: int) -> int:
    """Serves as an `opener` for `open`, so that only its owner can read a new file."""
    return os.open(file, flags, 0o600)


def keep_private(file: Path) -> None:
    """Prepares a file whose place is fixed, such as beside a log, to have private items added."""
    if git_would_take(file):
        try:
            ignore_in_git(file.parent, [gitignore_pattern(file.name)])
        except OSError as error:
            raise write.failure(file.parent / ".gitignore", error) from error
        if git_would_take(file):
            raise InputError(
                f"{file} would hold private items, and git does not ignore it. Nothing was added. "
                f"If it is tracked, run: git rm --cached {shlex.quote(str(file))}"
            )
    restrict_to_owner(file)


def standard_output_file() -> Path | None:
    """Returns the user's own file to which the shell has sent standard output, if it has."""
    try:
        file = Path(os.path.realpath(f"/dev/fd/{sys.stdout.fileno()}"))
    except OSError:
        return None
    if file.is_file() and file.stat().st_uid == os.getuid():
        return file
    return None


def keep_standard_output_private() -> None:
    """Prepares to print private items, which a shell's `>` may be sending to a file."""
    file = standard_output_file()
    if file:
        keep_private(file)


def gitignore_pattern(name: str) -> str:
    """Returns the pattern that matches just this path, from the folder of a `.gitignore`."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", name)


def ignore_in_git(folder: Path, patterns: Iterable[str]) -> None:
    """Adds to the folder's `.gitignore` the patterns that it lacks. Raises `OSError`."""
    with (folder / ".gitignore").open("a+b") as stream:
        stream.seek(0)
        in_force: set[bytes] = set()
        for line in stream.read().splitlines():
            # A line that starts with "!" may undo any pattern above it.
            if line.startswith(b"!"):
                in_force.clear()
            in_force.add(line)
        missing = [pattern for pattern in patterns if os.fsencode(pattern) not in in_force]
        if missing:
            stream.write(os.fsencode("\n".join(["", _GITIGNORE_COMMENT, *missing, ""])))


def git_would_take(file: Path) -> bool:
    """Returns whether the file is tracked, or `git add -A` would add it. It need not exist yet."""
    real = Path(os.path.realpath(file))
    root = next((folder for folder in real.parents if os.path.lexists(folder / ".git")), None)
    if root is None:
        return False
    environment = {
        name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES
    }
    try:
        git = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", "--", real],
            cwd=root,
            env=environment | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return not is_in_private_folder(real)
    if git.returncode in (_STATUS_IGNORED, _STATUS_NOT_IGNORED):
        return git.returncode == _STATUS_NOT_IGNORED
    if b"not a git repository (or any" in git.stderr:
        return False
    # Where git cannot say, only a folder with Proctor's own .gitignore is known to be safe.
    return not is_in_private_folder(real)


def _is_marked(folder: Path) -> bool:
    notice = folder / PRIVATE_NOTICE
    try:
        return notice.is_file() and b"private items from a vault" in notice.read_bytes()
    except OSError:
        return False
