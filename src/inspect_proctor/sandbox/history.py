"""Finds git repositories, and prunes them to what `sandbox.git_history` allows."""

import errno
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sandbox.programs.watch import Watch

_SCRIPT = Path(__file__).parent / "programs" / "prune.sh"
# What a commit, fetch, checkout or reset leaves in a git folder. `git status` leaves none of them.
_SIGNS = r"/(?:HEAD|packed-refs|refs|objects/(?:pack|info|[0-9a-f]{2}))\Z"
_WATCH = Watch(names=[".git"], paths=_SIGNS, routes="(?!)", caches=[])
_FAULTS = {
    "no-git": "git is not installed",
    "unfinished": "it is in the middle of a merge or rebase, which needs other commits",
}


def prune_copy(copy: Path, original: Path, mode: str) -> None:
    """Prune the repositories in a copy of a host folder."""
    places = _deepest_first(os.path.relpath(path, copy) for path in repositories_in(copy))
    if places and mode != "keep":
        done = subprocess.run(
            ["sh", _SCRIPT, mode, copy.resolve(), original.resolve(), *places],
            capture_output=True,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            cwd="/",
            errors="replace",
        )
        if done.returncode and (full := os.strerror(errno.ENOSPC)) in done.stderr:
            raise OSError(errno.ENOSPC, full, str(copy))
        if done.returncode:
            raise _refusal(done.stderr, original)


async def prune_changes(sandbox: Sandbox, mode: str) -> None:
    """Prune the repositories that a sample's set-up has made or changed, or an image holds."""
    if mode == "keep":
        return
    survey = await sandbox.survey(_WATCH)
    seeded = {} if sandbox.seed.is_pruned else sandbox.seed.entries(_WATCH)
    entries = {x: y for x, y in seeded.items() if survey.is_untouched(x)} | survey.entries
    # A repository has objects, so an image with none needs no command.
    if not (sandbox.seed.is_pruned or any("/objects/" in path for path in entries)):
        return
    places = _deepest_first(
        re.sub(_SIGNS, "", path).lstrip("/")
        for path, entry in entries.items()
        if re.search(_SIGNS, path) or (path.endswith("/.git") and entry.kind != "folder")
    )
    if places:
        command = ["sh", "-s", mode, "/", "/", *places]
        result = await sandbox.run(command, given=_SCRIPT.read_bytes(), cwd="/")
        if result.status:
            raise _refusal(result.errors, Path("/"))


def repositories_in(root: Path) -> Iterator[Path]:
    """Git folders, bare ones too, and the .git files and links that stand for one."""
    for name, folders, files in os.walk(root):
        folder = Path(name)
        if "objects" in folders and ("HEAD" in files or folder.name == ".git"):
            folders[:] = {"modules"} & set(folders)
            yield folder
        elif ".git" in files or (".git" in folders and (folder / ".git").is_symlink()):
            yield folder / ".git"


def _deepest_first(places: Iterable[str]) -> list[str]:
    return sorted(set(places), key=lambda place: (-place.count("/"), place))


def _refusal(errors: str, root: Path) -> InputError:
    *said, fault, place = ["", "", *errors.rstrip("\n").split("\n")]
    cause = _FAULTS.get(fault) or " ".join(" ".join(said).split())[-300:] or "git cannot read it"
    return InputError(
        f"Cannot prune the git history in {root / place}: {cause}. "
        'Mend that, or set sandbox.git_history = "keep".'
    )
