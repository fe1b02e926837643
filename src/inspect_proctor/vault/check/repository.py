"""All that publishing a folder would give away: its files, and everything in its git history."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from inspect_proctor.errors import MachineError
from inspect_proctor.text.extract import UnreadableError
from inspect_proctor.text.git_objects import objects_in

MAX_BYTES = 2**28
"""Of one file, and of what it unpacks to."""

_GIT_OPTIONS = (
    *("--no-pager", "--no-replace-objects", "--no-optional-locks", "-c", "safe.directory=*"),
    # Each of these would let the repository's own config name a command to run.
    *("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"),
    *("-c", "log.showSignature=false"),
)

Where = Literal["tree", "ignored", "staged", "history", "unreferenced"]


class Spot(NamedTuple):
    where: Where
    path: str
    commit: str | None = None


class Repository:
    """A folder, in git or not. A folder inside a repository brings the whole history."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nested: list[Path] = []
        """Repositories inside this one, once `files` has been read."""
        self.commits: list[str] = []
        self._git_folder = _git_folder(folder)
        self.is_shallow = bool(self._git_folder and (self._git_folder / "shallow").exists())
        self._has_tree = bool(self._git_folder) and (
            self._git("rev-parse", "--is-inside-work-tree").strip() == b"true"
        )

    def files(self) -> Iterator[tuple[Path, bool]]:
        """Each with whether git ignores it. An ignored folder is given whole, and not entered."""
        if self._git_folder is None:
            yield from ((file, False) for file in self._walk(self.folder))
            return
        if self._has_tree:
            for path in self._listed("--cached", "--others"):
                if path.is_dir() and not path.is_symlink():
                    yield from ((file, False) for file in self._walk(path))
                elif os.path.lexists(path):
                    yield path, False
            yield from ((x, True) for x in self._listed("--others", "--ignored", "--directory"))
        yield from ((file, False) for file in self._walk(self._git_folder / "lfs" / "objects"))

    def files_under(self, path: Path) -> Iterator[Path]:
        return self._walk(path) if path.is_dir() and not path.is_symlink() else iter([path])

    def objects(self) -> Iterator[tuple[str, str, bytes | None]]:
        """Each one's id, kind and bytes, whether or not a branch still leads to it."""
        try:
            for each in objects_in(self._git_folder, MAX_BYTES) if self._git_folder else ():
                if each.kind == "commit":
                    self.commits.append(each.id)
                is_tree = each.kind == "tree" and each.data is not None
                yield (
                    each.id,
                    each.kind,
                    _names(each.data or b"", each.id) if is_tree else each.data,
                )
        except UnreadableError as error:
            raise MachineError(f"Cannot read the history of {self.folder}: {error}.") from error

    def spots(self, ids: Collection[str]) -> dict[str, list[Spot]]:
        """Where each blob or tree was committed or is staged, after `objects` has been read."""
        found: dict[str, dict[str, Spot]] = defaultdict(dict)
        commits = "\n".join(self.commits)
        log = ("--stdin", "--no-walk", "--root", "-r", "-t", "--no-renames", "--no-abbrev")
        # `-m` would take its way from the config, and one of them runs merge drivers.
        shape = ("--raw", "-z", "--format=%H", "--no-relative", "--diff-merges=separate")
        fields = (
            self._git("log", *log, *shape, "--no-ext-diff", "--no-textconv", given=commits)
            if ids and commits
            else b""
        )
        commit, words = "", iter(os.fsdecode(fields).split("\0"))
        for word in (each.strip() for each in words):
            if not word.startswith(":"):
                commit = word or commit
            elif (path := next(words)) and (id := word.split()[3]) in ids:
                found[id][path] = Spot("history", path, commit)  # The oldest comes last.
        for commit in self.commits if ids else ():
            if commit in ids:
                found[commit][""] = Spot("history", "(the commit's message)", commit)
        roots = self._git("log", *log[:2], "--format=%T %H", given=commits) if fields else b""
        for id, commit in (line.split() for line in roots.decode().splitlines()):
            if id in ids:
                found[id][""] = Spot("history", "(a file's name)", commit)
        staged = self._git("ls-files", "-sz", "--full-name") if ids and self._has_tree else b""
        for entry in filter(None, os.fsdecode(staged).split("\0")):
            facts, _, path = entry.partition("\t")
            if (id := facts.split()[1]) in ids:
                found[id].setdefault(path, Spot("staged", path))
        return {id: list(spots.values()) for id, spots in found.items()}

    def _listed(self, *flags: str) -> list[Path]:
        names = self._git("ls-files", "-z", "--exclude-standard", *flags).split(b"\0")
        return [self.folder / os.fsdecode(name) for name in dict.fromkeys(names) if name]

    def _walk(self, top: Path) -> Iterator[Path]:
        unread: list[OSError] = []
        for name, folders, files in os.walk(top, onerror=unread.append):
            here = Path(name)
            is_bare = "HEAD" in files and {"objects", "refs"} <= set(folders)
            if here != self.folder and (is_bare or ".git" in (*folders, *files)):
                self.nested.append(here)
                folders.clear()
            else:
                yield from (here / file for file in sorted(files))
        yield from (Path(x.filename) for x in unread if not isinstance(x, FileNotFoundError))

    def _git(self, *arguments: str, given: str = "") -> bytes:
        done = _run(self.folder, *arguments, given=given)
        if done.returncode:
            raise MachineError(f"git {arguments[0]} failed in {self.folder}.")
        return done.stdout


def _git_folder(folder: Path) -> Path | None:
    real = folder.resolve()
    if not any(os.path.exists(x / ".git") or (x / "HEAD").is_file() for x in (real, *real.parents)):
        return None
    done = _run(folder, "rev-parse", "--git-common-dir")
    if done.returncode and os.path.exists(folder / ".git"):
        raise MachineError(f"git cannot read {folder / '.git'}.")
    return None if done.returncode else (real / os.fsdecode(done.stdout.rstrip(b"\n"))).resolve()


def _run(folder: Path, *arguments: str, given: str = "") -> subprocess.CompletedProcess[bytes]:
    settings = {name: each for name, each in os.environ.items() if not name.startswith("GIT_")}
    # In a hook, what is about to be committed may be in an index of its own.
    index = os.environ.get("GIT_INDEX_FILE")
    if index and folder.resolve() == Path.cwd():
        settings["GIT_INDEX_FILE"] = os.path.abspath(index)
    try:
        return subprocess.run(
            ["git", *_GIT_OPTIONS, *arguments],
            cwd=folder,
            input=given.encode(),
            capture_output=True,
            env=settings | {"GIT_ALLOW_PROTOCOL": "none"},
        )
    except FileNotFoundError:
        raise MachineError(f"{folder} is in a git repository, and git is not installed.") from None


def _names(tree: bytes, id: str) -> bytes:
    names, at = [], 0
    while (end := tree.find(b"\0", at)) > 0:
        names.append(tree[at:end].partition(b" ")[2])
        at = end + 1 + len(id) // 2
    return b"\n".join(names)
