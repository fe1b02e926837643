"""Lets the guards work on another provider's sandbox, such as a Docker container.

All that it needs of the provider is a way to run commands. A command costs about a tenth of a
second, so one snapshot gathers all that the guards will ask for, and is kept until the sandbox is
next used. `programs/container.sh` takes the snapshots.
"""

import base64
import os
import posixpath
import shlex
import socket
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from inspect_proctor.sandbox.compose.service import is_idle
from inspect_proctor.sandbox.container.listing import (
    Listing,
    contents_of,
    is_unchanged,
    listing_of,
    survey_of,
    watched,
)
from inspect_proctor.sandbox.interface import CommandResult, FileEntry, Folders, Placement, Survey
from inspect_proctor.sandbox.namespace.channel import SandboxLostError
from inspect_proctor.sandbox.programs.watch import Watch

MAX_OUTPUT_BYTES = 2**30
MAX_RESTORABLE_BYTES = 32 * 2**20
"""An image's protected file above this size is not fetched, so a trial that changes it is void."""

_SCRIPT = Path(__file__).parents[1] / "programs" / "container.sh"
_SYSTEM_PATH = 'export PATH="/usr/sbin:/usr/bin:/sbin:/bin:$PATH"\n'
_ENGINE_PATHS = (
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/.dockerenv",
    "/proc",
    "/sys",
    "/dev",
)
_PATHS_PER_COMMAND = 2000
_MAX_PREFETCH_BYTES = 2**18


@lru_cache(maxsize=8)
def _shared_contents(image_hash: int) -> dict[str, bytes]:
    """Returns the cache of fetched files that all the trials of one image share."""
    return {}


@lru_cache(maxsize=8)
def _shared_surveys(image_hash: int) -> dict[Watch, dict[str, FileEntry]]:
    """Returns an image's cache of surveys, which are slow because they try every path."""
    return {}


class ImageSeed:
    """The `Seed` of a container, which is the files that were there before it started."""

    is_pruned = False
    is_lasting = False

    def __init__(self, listing: Listing, container: "Container") -> None:
        self.listing = listing
        self._container = container
        # The engine makes some folders, links and empty files anew for each container,
        # so only the files with content identify the image.
        with_content = frozenset((path, file) for path, file in listing.items() if file.entry.size)
        self._contents = _shared_contents(hash(with_content))
        entries = frozenset((path, file.entry) for path, file in listing.items())
        self._surveys = _shared_surveys(hash(entries))

    def entries(self, watch: Watch) -> dict[str, FileEntry]:
        if watch not in self._surveys:
            self._surveys[watch] = watched(self.listing, watch)
        return self._surveys[watch]

    async def load(self, paths: Iterable[str]) -> None:
        wanted = [
            path
            for path in paths
            if path not in self._contents and self.listing[path].entry.size <= MAX_RESTORABLE_BYTES
        ]
        self._contents.update(await self._container.fetch(wanted))

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            raise OSError(f"{path} was changed, and is too large or private to put back")
        return self._contents[path]


class Container(ABC):
    """Implements `Sandbox` with shell commands. A subclass says how to run one."""

    def __init__(self) -> None:
        self.folders = Folders()
        self.limits_hit: set[str] = set()
        self.proof: dict[str, Any] = {}
        self.facts: dict[str, list[str]] = {}
        """These are the facts in the first snapshot, by the names that the script prints."""
        self.seed = ImageSeed({}, self)
        self.is_stale = False
        """Whoever uses the container sets this, so that the next look takes a new snapshot."""
        self.as_root = False
        """This is true if the guards have to ask the provider to run their commands as root."""
        self.has_own_limits = False
        """This is true if the container's control group is its own, and not a whole machine's."""
        self._started_at = 0
        self._listing: Listing = {}
        self._sessions: list[str] = []
        self._worth_prefetching: list[str] = []
        self._prefetched: dict[str, bytes] = {}

    @abstractmethod
    async def execute(
        self, command: Sequence[str], given: bytes, cwd: str | None, *, as_root: bool
    ) -> CommandResult:
        """Runs a command through the provider, with `given` as its standard input."""

    @abstractmethod
    async def sibling(self) -> Self:
        """Returns a new container from the same image, on which `begin` has been called."""

    @abstractmethod
    async def listen(self) -> socket.socket:
        """Returns a socket that the container's later commands reach as their proxy."""

    @abstractmethod
    async def close(self) -> None:
        """Ends the container."""

    async def begin(self, mark: str) -> None:
        """Takes the first snapshot, which gives the seed and the proof of a clean start.

        `mark` is the name of a file that every trial of the run leaves behind, and none may find.
        """
        facts = await self._take_snapshot("start", _harness_namespaces(), mark)
        self.facts = facts
        self.as_root = facts["user"] != ["0"] and "files" not in facts["shares"]
        if self.as_root:
            try:
                await self._take_snapshot("start", _harness_namespaces(), "")
            except SandboxLostError:
                self.as_root = False
        self.folders = Folders(facts["workspace"][0], facts["home"][0] or "/")
        self._started_at = int(facts["time"][0]) - 1
        image_files = {
            path: file
            for path, file in self._listing.items()
            if file.changed < self._started_at and path not in _ENGINE_PATHS
        }
        self.seed = ImageSeed(image_files, self)
        self.proof = {
            "files": len(facts["leftover"]),
            "processes": len(facts["session"]),
            "interfaces": sorted(facts["interface"]),
        }

    @property
    def began_idle(self) -> bool:
        """Returns whether all that ran at the start only waits, and starts and writes nothing."""
        commands = self.facts["command"]
        return bool(commands) and all(line and is_idle(line.split("\t")) for line in commands)

    def odd_file(self, file: str) -> str | None:
        """Returns the absolute path if the last snapshot has something new there that is no file.

        That may be a link or a pipe with which an agent means to divert what a grader writes.
        """
        path = posixpath.normpath(posixpath.join(self.folders.workspace, file))
        found = self._listing.get(path)
        if found and found.entry.kind != "file" and found != self.seed.listing.get(path):
            return path
        return None

    async def run(
        self, command: Sequence[str], *, given: bytes = b"", cwd: str | None = None, keep: int = 0
    ) -> CommandResult:
        self.is_stale = True
        return await self.execute(command, given, cwd, as_root=self.as_root)

    async def survey(self, watch: Watch) -> Survey:
        await self._refresh()
        survey = survey_of(self.seed.listing, self.seed.entries(watch), self._listing, watch)
        self._worth_prefetching = [
            path
            for path, entry in survey.entries.items()
            if entry.kind == "file" and entry.size <= _MAX_PREFETCH_BYTES
        ]
        return survey

    async def look(self, path: str, limit: int) -> bytes:
        # A guard that reads one file of a survey will read the others too.
        if path in self._worth_prefetching:
            self._prefetched = await self.fetch(self._worth_prefetching)
            self._worth_prefetching = []
        if path in self._prefetched and not self.is_stale:
            return self._prefetched[path][:limit]
        name = shlex.quote(posixpath.join(self.folders.workspace, path))
        encoded = await self._run_script(f"[ ! -f {name} ] || head -c {limit} {name} | base64")
        return base64.b64decode(encoded)

    async def fetch(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Returns the contents of those paths that are readable files, with one command."""
        if not paths:
            return {}
        return dict(contents_of(await self._archive(paths)))

    async def put(self, changes: Sequence[Placement]) -> None:
        if changes:
            await self._run_script("set -e\n" + "".join(map(self._placement_script, changes)))
            self.is_stale = True

    async def processes(self) -> list[str]:
        await self._refresh()
        return self._sessions

    async def end_processes(self, spare: Sequence[str]) -> int:
        facts = await self._take_snapshot(
            "end", self.facts["root"][0], str(self._started_at), *spare
        )
        return int(facts["ended"][0])

    async def set_read_only(self, read_only: bool) -> None:
        raise NotImplementedError("such a policy is refused before a container starts")

    async def make_room(self) -> None:  # noqa: B027
        """Does nothing, since Proctor does not limit a container's disk."""

    async def copy(self, *, beside: bool) -> Self:
        self.is_stale = True
        await self._refresh()
        seed = self.seed.listing
        listing = self._listing
        other = await self.sibling()
        touched = {
            path: file
            for path, file in listing.items()
            if seed.get(path) != file and path not in _ENGINE_PATHS
        }
        deleted = [
            path
            for path in seed
            if path not in touched and not is_unchanged(path, listing, touched)
        ]
        to_copy = [
            path
            for path, file in sorted(touched.items())
            if file.entry.kind != "special" and file.changed >= self._started_at
        ]
        try:
            await other.put([Placement(path, None) for path in deleted])
            for batch in _batches(to_copy):
                archive = await self._archive(batch)
                await other._run_script("base64 -d | tar -xf - -C /", archive)
        except BaseException:
            await other.close()
            raise
        other.is_stale = True
        return other

    async def _refresh(self) -> None:
        """Takes a new snapshot if the container may have changed since the last."""
        if self.is_stale:
            await self._take_snapshot("look", self.facts["root"][0], str(self._started_at))

    async def _take_snapshot(self, action: str, *arguments: str) -> dict[str, list[str]]:
        """Runs one of the actions of `container.sh`, keeps its listing, and returns its facts."""
        self.is_stale = False
        self._worth_prefetching = []
        self._prefetched = {}
        command = ["/bin/sh", "-s", action, *arguments]
        result = await self.execute(command, _SCRIPT.read_bytes(), None, as_root=self.as_root)
        fact_lines, has_listing, listing = f"\n{result.output}".partition("\nfiles\n")
        facts = _parse_facts(fact_lines)
        if result.status or not (has_listing or facts["missing"]):
            raise SandboxLostError(f"cannot look into the sandbox: {result.errors.strip()[-200:]}")
        if facts["missing"] and action != "start" and not self.facts["missing"]:
            raise OSError(f"the program {facts['missing'][0]} is gone from the sandbox")
        self._listing = listing_of(listing) if has_listing else {}
        self._sessions = sorted(set(facts["session"]))
        # Otherwise the counters are those of a whole machine.
        if self.has_own_limits:
            self.limits_hit.update(facts["limit"])
        return facts

    async def _archive(self, paths: Sequence[str]) -> str:
        """Returns the paths as one or more tar files in a row, in base64."""
        script = ""
        for batch in _batches(paths):
            names = " ".join(shlex.quote(f".{path}") for path in batch)
            script += f"tar -cf - --no-recursion {names}\n"
        return await self._run_script(f"cd / && {{\n:\n{script}}} 2> /dev/null | base64")

    async def _run_script(self, script: str, stdin: str | None = None) -> str:
        """Runs a shell script and returns its output, or raises `OSError` if it fails."""
        script = _SYSTEM_PATH + script
        if stdin is None:
            # On standard input, the script can be of any length.
            command, given = ["/bin/sh"], script
        else:
            command, given = ["/bin/sh", "-c", script], stdin
        result = await self.execute(command, os.fsencode(given), "/", as_root=self.as_root)
        if result.status:
            raise OSError(f"a command in the sandbox failed: {result.errors.strip()[-200:]}")
        return result.output

    def _placement_script(self, change: Placement) -> str:
        """Returns the shell commands that carry out one placement."""
        name = shlex.quote(change.path)
        entry = change.entry
        if entry is None:
            return f"rm -rf {name}\n"
        script = f"mkdir -p {shlex.quote(posixpath.dirname(change.path))}\n"
        if entry.kind == "folder":
            script += f"[ -d {name} ] && [ ! -L {name} ] || {{ rm -f {name}; mkdir {name}; }}\n"
        elif entry.link is not None:
            return f"{script}rm -rf {name}; ln -s -- {shlex.quote(entry.link)} {name}\n"
        else:
            # The file is written beside its place first, since it may be one of the programs that
            # this script uses.
            draft = shlex.quote(f"{change.path}.new~")
            data = base64.encodebytes(change.data).decode()
            script += f"rm -rf {draft}; base64 -d > {draft} <<'END.'\n{data}END.\n"
            script += f"chmod {entry.mode:o} {draft}; [ ! -d {name} ] || rm -rf {name}\n"
            script += f"mv -f {draft} {name}\n"
        known = self.seed.listing.get(change.path) or self._listing.get(change.path)
        if known:
            script += f"chown {known.owner} {name} 2> /dev/null || :\n"
        return f"{script}chmod {entry.mode:o} {name}\n"


def _parse_facts(lines: str) -> dict[str, list[str]]:
    """Groups lines of the form "name value" by name. A name with no line has an empty list."""
    facts = defaultdict(list)
    for line in lines.splitlines():
        name, _, value = line.partition(" ")
        facts[name].append(value)
    return facts


def _batches(paths: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(paths), _PATHS_PER_COMMAND):
        yield paths[start : start + _PATHS_PER_COMMAND]


def _harness_namespaces() -> str:
    """Returns the ids of the harness's mount and process namespaces, or "" if this is not Linux.

    The script compares them with its own, to learn whether it runs on the harness's machine.
    """
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return " ".join(boot + os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "pid"))
    return ""
