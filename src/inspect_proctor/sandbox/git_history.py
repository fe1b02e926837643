"""Finds git repositories, and prunes their history to what `sandbox.git_history` allows.

A later commit, a branch or a stash may hold a task's solution. `programs/prune.sh` does the
pruning, in the run's copy of the workspace or inside a sandbox.
"""

import errno
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.interface import FileEntry, Sandbox
from inspect_proctor.sandbox.programs.watch import Watch

_SCRIPT = Path(__file__).parent / "programs" / "prune.sh"
# A commit, fetch, checkout or reset writes to one of these in a git folder. `git status` does not.
_GIT_WRITES = r"/(?:HEAD|packed-refs|refs|objects/(?:pack|info|[0-9a-f]{2}))\Z"
_WATCH = Watch(names=[".git"], paths=_GIT_WRITES, routes="(?!)", caches=[])
_CAUSES = {
    "no-git": "git is not installed",
    "unfinished": "it is in the middle of a merge or rebase, which needs other commits",
}


class PruningError(InputError):
    """The history of one repository cannot be pruned."""

    def __init__(self, repository: str, cause: str) -> None:
        super().__init__(repository, cause)
        self.repository = repository
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"Cannot prune the git history in {self.repository}: {self.cause}. "
            'Fix that, or set sandbox.git_history = "keep".'
        )


def prune_copy(copy: Path, original: Path, mode: str) -> None:
    """Prunes the repositories in a copy of a host folder. The original is only read."""
    repositories = _deepest_first(os.path.relpath(path, copy) for path in repositories_in(copy))
    if not repositories or mode == "keep":
        return
    result = subprocess.run(
        ["sh", _SCRIPT, mode, copy.resolve(), original.resolve(), *repositories],
        capture_output=True,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        cwd="/",
        errors="replace",
    )
    if result.returncode:
        disk_full = os.strerror(errno.ENOSPC)
        if disk_full in result.stderr:
            raise OSError(errno.ENOSPC, disk_full, str(copy))
        raise _pruning_error(result.stderr, original)


async def prune_changes(sandbox: Sandbox, mode: str) -> None:
    """Prunes the repositories that a sample's set-up made or changed, and those of an image."""
    if mode == "keep":
        return
    survey = await sandbox.survey(_WATCH)
    entries = dict(survey.entries)
    if not sandbox.seed.is_pruned:
        for path, entry in sandbox.seed.entries(_WATCH).items():
            if survey.is_untouched(path):
                entries.setdefault(path, entry)
        # A repository has objects, so an image with none needs no command.
        if not any("/objects/" in path for path in entries):
            return
    repositories = _deepest_first(_repositories_among(entries))
    if repositories:
        command = ["sh", "-s", mode, "/", "/", *repositories]
        result = await sandbox.run(command, given=_SCRIPT.read_bytes(), cwd="/")
        if result.status:
            raise _pruning_error(result.errors, Path("/"))


def _repositories_among(entries: dict[str, FileEntry]) -> Iterator[str]:
    """Yields the git folders and .git files that the entries show, relative to the root."""
    for path, entry in entries.items():
        is_git_file = path.endswith("/.git") and entry.kind != "folder"
        if is_git_file or re.search(_GIT_WRITES, path):
            yield re.sub(_GIT_WRITES, "", path).lstrip("/")


def repositories_in(root: Path) -> Iterator[Path]:
    """Yields the git folders under a root, bare ones too, and the .git files and links."""
    for path, folders, files in os.walk(root):
        folder = Path(path)
        if "objects" in folders and ("HEAD" in files or folder.name == ".git"):
            # Inside a git folder, only the submodules' folders can be repositories.
            folders[:] = [name for name in folders if name == "modules"]
            yield folder
        elif ".git" in files or (".git" in folders and (folder / ".git").is_symlink()):
            yield folder / ".git"


def _deepest_first(repositories: Iterable[str]) -> list[str]:
    return sorted(set(repositories), key=lambda repository: (-repository.count("/"), repository))


def _pruning_error(stderr: str, root: Path) -> InputError:
    """Returns the error for a failed script, whose last lines are a code and the repository."""
    *git_lines, code, repository = ["", "", *stderr.rstrip("\n").split("\n")]
    git_message = " ".join(" ".join(git_lines).split())[-300:]
    cause = _CAUSES.get(code) or git_message or "git cannot read it"
    return PruningError(str(root / repository), cause)
