"""Defines what the guards need of a sandbox, whichever back end makes it.

Three words recur. A seed is the files that a sandbox starts with. A watch (`programs/watch.py`)
selects paths. A survey says which of the watched paths differ from the seed.
"""

import socket
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from inspect_proctor.sandbox.programs.layout import HOME, WORKSPACE
from inspect_proctor.sandbox.programs.watch import Watch


@dataclass(frozen=True)
class CommandResult:
    """The exit status and the output of a command that has ended."""

    status: int
    output: str
    errors: str
    timed_out: bool = False


class FileEntry(NamedTuple):
    """Describes one path in a sandbox, without its content."""

    kind: str
    """This is "file", "folder", "link" or "special"."""
    mode: int
    size: int
    link: str | None
    """This is the target, if the path is a symbolic link."""


@dataclass(frozen=True)
class Survey:
    """The state of a sandbox's watched paths at one moment."""

    entries: dict[str, FileEntry]
    """These are the watched paths that may differ from the seed."""
    untouched: frozenset[str]
    """These files and whole folders are as in the seed, and so are not among the entries."""

    @classmethod
    def from_message(cls, message: Mapping[str, Any]) -> Self:
        """Builds a survey from the JSON that `Tree.survey` returns."""
        entries = {path: FileEntry(*fields) for path, fields in message["entries"].items()}
        return cls(entries, frozenset(message["untouched"]))

    def is_untouched(self, path: str) -> bool:
        """Returns whether the path, or a folder above it, is still as in the seed."""
        while path:
            if path in self.untouched:
                return True
            path = path.rpartition("/")[0]
        return "/" in self.untouched


class Folders(NamedTuple):
    """The agent's working folder and home folder. An image has its own."""

    workspace: str = WORKSPACE
    home: str = HOME


class Placement(NamedTuple):
    """An instruction to make a path what the entry describes, or to remove it if there is none."""

    path: str
    entry: FileEntry | None
    data: bytes = b""


class Seed(Protocol):
    """The files that a sandbox starts with: a workspace or an image. Many trials share one."""

    @property
    def is_pruned(self) -> bool:
        """Returns whether its git history has already been pruned."""

    @property
    def is_lasting(self) -> bool:
        """Returns whether `read` works without `load`, whatever becomes of the sandbox."""

    def entries(self, watch: Watch) -> dict[str, FileEntry]:
        """Returns the seed's watched paths. The same watch always gets the same dict."""

    async def load(self, paths: Iterable[str]) -> None:
        """Keeps these files for `read`. Call it while the sandbox still has them."""

    def read(self, path: str) -> bytes:
        """Returns a file's content as it is in the seed, or raises `OSError`."""


class Sandbox(Protocol):
    """The running sandbox of one trial."""

    folders: Folders
    limits_hit: set[str]
    """This holds "memory", "disk" or "processes" once the sandbox has run into that limit."""
    proof: dict[str, Any]
    """This counts the files, processes and network interfaces before anything had run."""

    @property
    def seed(self) -> Seed:
        """Returns the files that the sandbox started with."""

    async def run(
        self,
        command: Sequence[str],
        *,
        given: bytes = b"",
        cwd: str | None = None,
        keep: int = ...,
    ) -> CommandResult:
        """Runs a command with `given` as its input, and keeps `keep` bytes of each stream."""

    async def survey(self, watch: Watch) -> Survey:
        """Returns the present state of the watched paths."""

    async def look(self, path: str, limit: int) -> bytes:
        """Returns up to `limit` bytes of a file, whatever its mode, or nothing if it is no file."""

    async def put(self, changes: Sequence[Placement]) -> None:
        """Creates, replaces or removes paths, in the order given."""

    async def processes(self) -> list[str]:
        """Returns ids for what is running now, by which `end_processes` can spare it."""

    async def end_processes(self, spare: Sequence[str]) -> int:
        """Kills all processes but the spared and their descendants, and returns how many."""

    async def set_read_only(self, read_only: bool) -> None:
        """Makes the workspace read-only, or writable again."""

    async def make_room(self) -> None:
        """Gives a nearly full disk enough space to be graded on."""

    async def copy(self, *, beside: bool) -> "Sandbox":
        """Returns a new sandbox with the same files.

        With `beside`, it can reach this one's servers.
        """

    async def listen(self) -> socket.socket:
        """Returns a socket that the sandbox's later commands reach as their proxy."""

    async def close(self) -> None:
        """Ends the sandbox, and returns once all its processes are gone."""
