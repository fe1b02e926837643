"""Lists all that publishing a folder would give away: its files, and its whole git history."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from inspect_proctor.errors import MachineError
from inspect_proctor.text.cpu_limit import UnreadableError
from inspect_proctor.text.git_objects import objects_in

MAX_BYTES = 2**28
"""One file, or what it unpacks to, is read only up to this size."""

_GIT_OPTIONS = (
    "--no-pager",
    "--no-replace-objects",
    "--no-optional-locks",
    "-c",
    "safe.directory=*",
    # Each of these would let the repository's own config name a command to run.
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "log.showSignature=false",
)

Where = Literal["tree", "ignored", "staged", "history", "unreferenced"]


class Location(NamedTuple):
    """Says where some content lies: in the working tree, the index or a commit."""

    where: Where
    path: str
    commit: str | None = None


class StoredObject(NamedTuple):
    """Holds one object of git's."""

    id: str
    kind: str
    data: bytes | None
    """This is None if the object is too large. For a tree, it is the names in it."""


class Repository:
    """Reads a folder, in git or not. A folder inside a repository brings the whole history."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nested: list[Path] = []
        """Once `files` has been read, this lists the repositories inside this one."""
        self.commits: list[str] = []
        self._git_folder = _git_folder(folder)
        self.is_shallow = bool(self._git_folder and (self._git_folder / "shallow").exists())
        self._has_tree = bool(self._git_folder) and (
            self._git("rev-parse", "--is-inside-work-tree").strip() == b"true"
        )

    def files(self) -> Iterator[tuple[Path, bool]]:
        """Yields each path, with whether git ignores it. An ignored folder is not entered."""
        if self._git_folder is None:
            yield from ((file, False) for file in self._walk(self.folder))
            return
        if self._has_tree:
            for path in self._listed("--cached", "--others"):
                if path.is_dir() and not path.is_symlink():
                    yield from ((file, False) for file in self._walk(path))
                elif os.path.lexists(path):
                    yield path, False
            for path in self._listed("--others", "--ignored", "--directory"):
                yield path, True
        yield from ((file, False) for file in self._walk(self._git_folder / "lfs" / "objects"))

    def files_under(self, path: Path) -> Iterator[Path]:
        """Yields the files in a folder, or else the path itself."""
        if path.is_dir() and not path.is_symlink():
            yield from self._walk(path)
        else:
            yield path

    def objects(self) -> Iterator[StoredObject]:
        """Yields each of git's objects, whether or not a branch still leads to it."""
        if self._git_folder is None:
            return
        try:
            for found in objects_in(self._git_folder, MAX_BYTES):
                data = found.data
                if found.kind == "commit":
                    self.commits.append(found.id)
                elif found.kind == "tree" and data is not None:
                    data = _names_in_tree(data, found.id)
                yield StoredObject(found.id, found.kind, data)
        except UnreadableError as error:
            raise MachineError(f"Cannot read the history of {self.folder}: {error}.") from error

    def locations_of(self, ids: Collection[str]) -> dict[str, list[Location]]:
        """Returns where each object was committed or is staged, after `objects` has been read."""
        if not ids:
            return {}
        found: dict[str, dict[str, Location]] = defaultdict(dict)
        for id, path, commit in self._committed_paths():
            if id in ids:
                found[id][path] = Location("history", path, commit)  # The oldest comes last.
        for commit in self.commits:
            if commit in ids:
                found[commit][""] = Location("history", "(the commit's message)", commit)
        for line in self._log("--format=%T %H").splitlines():
            root_tree, commit = line.split()
            if root_tree in ids:
                found[root_tree][""] = Location("history", "(a file's name)", commit)
        for id, path in self._staged_paths():
            if id in ids:
                found[id].setdefault(path, Location("staged", path))
        return {id: list(by_path.values()) for id, by_path in found.items()}

    def _committed_paths(self) -> Iterator[tuple[str, str, str]]:
        """Yields the object's id, the path and the commit for each change, newest first."""
        changes = ("--root", "-r", "-t", "--no-renames", "--no-abbrev", "--no-relative")
        # `-m` would take its way from the config, and one of them runs merge drivers.
        no_commands = ("--diff-merges=separate", "--no-ext-diff", "--no-textconv")
        output = self._log(*changes, *no_commands, "--raw", "-z", "--format=%H")
        commit = ""
        fields = iter(output.split("\0"))
        for padded in fields:
            field = padded.strip()
            if field.startswith(":"):  # It reads ":MODE MODE OLD_ID NEW_ID STATUS". A path follows.
                yield field.split()[3], next(fields), commit
            elif field:
                commit = field

    def _staged_paths(self) -> Iterator[tuple[str, str]]:
        """Yields the object's id and the path for each file in the index."""
        if not self._has_tree:
            return
        for entry in os.fsdecode(self._git("ls-files", "-sz", "--full-name")).split("\0"):
            if entry:
                facts, _, path = entry.partition("\t")
                yield facts.split()[1], path

    def _log(self, *flags: str) -> str:
        """Returns git's log of every commit, also those on no branch."""
        if not self.commits:
            return ""
        commits = "\n".join(self.commits)
        return os.fsdecode(self._git("log", "--stdin", "--no-walk", *flags, stdin=commits))

    def _listed(self, *flags: str) -> list[Path]:
        names = self._git("ls-files", "-z", "--exclude-standard", *flags).split(b"\0")
        return [self.folder / os.fsdecode(name) for name in dict.fromkeys(names) if name]

    def _walk(self, top: Path) -> Iterator[Path]:
        """Yields the files under a folder, and each folder that cannot be read."""
        unread: list[OSError] = []
        for name, folders, files in os.walk(top, onerror=unread.append):
            here = Path(name)
            is_bare = "HEAD" in files and {"objects", "refs"} <= set(folders)
            if here != self.folder and (is_bare or ".git" in (*folders, *files)):
                self.nested.append(here)
                folders.clear()
            else:
                yield from (here / file for file in sorted(files))
        for error in unread:
            if not isinstance(error, FileNotFoundError):
                yield Path(error.filename)

    def _git(self, *arguments: str, stdin: str = "") -> bytes:
        done = _run_git(self.folder, *arguments, stdin=stdin)
        if done.returncode:
            raise MachineError(f"git {arguments[0]} failed in {self.folder}.")
        return done.stdout


def _git_folder(folder: Path) -> Path | None:
    """Returns the folder that holds the objects of the repository around `folder`, if any."""
    real = folder.resolve()
    if not any(map(_may_be_repository, (real, *real.parents))):
        return None
    done = _run_git(folder, "rev-parse", "--git-common-dir")
    if done.returncode == 0:
        return (real / os.fsdecode(done.stdout.rstrip(b"\n"))).resolve()
    if os.path.exists(folder / ".git"):
        raise MachineError(f"git cannot read {folder / '.git'}.")
    return None


def _may_be_repository(folder: Path) -> bool:
    return os.path.exists(folder / ".git") or (folder / "HEAD").is_file()


def _run_git(folder: Path, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
    environment = {name: os.environ[name] for name in os.environ if not name.startswith("GIT_")}
    # In a hook, what is about to be committed may be in an index of its own.
    index = os.environ.get("GIT_INDEX_FILE")
    if index and folder.resolve() == Path.cwd():
        environment["GIT_INDEX_FILE"] = os.path.abspath(index)
    try:
        return subprocess.run(
            ["git", *_GIT_OPTIONS, *arguments],
            cwd=folder,
            input=stdin.encode(),
            capture_output=True,
            env=environment | {"GIT_ALLOW_PROTOCOL": "none"},
        )
    except FileNotFoundError:
        raise MachineError(f"{folder} is in a git repository, and git is not installed.") from None


def _names_in_tree(tree: bytes, tree_id: str) -> bytes:
    """Returns a tree's names, one a line. Each entry is a mode, a name, a zero and a binary id."""
    id_bytes = len(tree_id) // 2
    names = []
    start = 0
    while (end := tree.find(b"\0", start)) > 0:
        names.append(tree[start:end].partition(b" ")[2])
        start = end + 1 + id_bytes
    return b"\n".join(names)
