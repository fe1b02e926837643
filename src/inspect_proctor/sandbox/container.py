"""Another provider's sandbox, guarded through nothing but its way of running commands.

A command there costs about a tenth of a second, so each look gathers all that the guards will ask
for, and lasts until the sandbox is next used.
"""

import base64
import os
import posixpath
import shlex
import socket
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from inspect_proctor.sandbox import container_files as files
from inspect_proctor.sandbox.channel import SandboxLostError
from inspect_proctor.sandbox.container_files import Listing
from inspect_proctor.sandbox.images.service import is_idle
from inspect_proctor.sandbox.interface import Entry, Folders, Placement, Result, Survey
from inspect_proctor.sandbox.programs.watch import Watch

MAX_OUTPUT = 2**30
MAX_KEPT = 32 * 2**20
"""A larger protected file of an image is not fetched, so a trial that changes it is void."""

_SCRIPT = Path(__file__).parent / "programs" / "container.sh"
_SYSTEM_PATH = 'export PATH="/usr/sbin:/usr/bin:/sbin:/bin:$PATH"\n'
_ENGINES_OWN = (
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/.dockerenv",
    "/proc",
    "/sys",
    "/dev",
)
_BATCH = 2000
_SMALL = 2**18


@lru_cache(maxsize=8)
def _contents(image: int) -> dict[str, bytes]:
    """The files that have been fetched, which the trials of one image share."""
    return {}


@lru_cache(maxsize=8)
def _surveys(image: int) -> dict[Watch, dict[str, Entry]]:
    """Likewise, since a survey tries every path of the image."""
    return {}


class ImageSeed:
    """The files that were there before the container started."""

    is_pruned = False
    is_lasting = False

    def __init__(self, listing: Listing, container: "Container") -> None:
        self.listing = listing
        self._container = container
        # The engine makes some folders, links and empty files anew for each container.
        self._contents = _contents(hash(frozenset(x for x in listing.items() if x[1].entry.size)))
        self._surveys = _surveys(hash(frozenset((x, y.entry) for x, y in listing.items())))

    def entries(self, watch: Watch) -> dict[str, Entry]:
        if watch not in self._surveys:
            self._surveys[watch] = files.watched(self.listing, watch)
        return self._surveys[watch]

    async def load(self, paths: Iterable[str]) -> None:
        known = self._contents
        wanted = [x for x in paths if x not in known and self.listing[x].entry.size <= MAX_KEPT]
        known.update(await self._container.fetch(wanted))

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            raise OSError(f"{path} was changed, and is too large or private to put back")
        return self._contents[path]


class Container(ABC):
    """A `Sandbox`. A subclass says how to reach it."""

    def __init__(self) -> None:
        self.folders = Folders()
        self.limits_hit: set[str] = set()
        self.proof: dict[str, Any] = {}
        self.facts: dict[str, list[str]] = {}
        """What it said of itself at its start."""
        self.seed = ImageSeed({}, self)
        self.is_stale = False
        """Set whenever anyone else may have used it."""
        self.as_root = False
        """Whether the guards have to ask for that user."""
        self.has_own_limits = False
        self._since = 0
        self._now: Listing = {}
        self._sessions: list[str] = []
        self._likely: list[str] = []
        self._fetched: dict[str, bytes] = {}

    @abstractmethod
    async def execute(
        self, command: Sequence[str], given: bytes, cwd: str | None, *, as_root: bool
    ) -> Result: ...

    @abstractmethod
    async def sibling(self) -> Self:
        """Another of the same kind, begun."""

    @abstractmethod
    async def listen(self) -> socket.socket: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def begin(self, mark: str) -> None:
        """`mark` is a file that every trial of the run leaves, and none may find."""
        self.facts = facts = await self._look("start", _harness(), mark)
        self.as_root = facts["user"] != ["0"] and "files" not in facts["shares"]
        if self.as_root:
            try:
                await self._look("start", _harness(), "")
            except SandboxLostError:
                self.as_root = False
        self.folders = Folders(facts["workspace"][0], facts["home"][0] or "/")
        self._since = int(facts["time"][0]) - 1
        old = {path: file for path, file in self._now.items() if file.changed < self._since}
        self.seed = ImageSeed({x: y for x, y in old.items() if x not in _ENGINES_OWN}, self)
        self.proof = {
            "files": len(facts["leftover"]),
            "processes": len(facts["session"]),
            "interfaces": sorted(facts["interface"]),
        }

    @property
    def began_idle(self) -> bool:
        """Whether all that ran at its start only waits, and so will start and write nothing."""
        commands = self.facts["command"]
        return bool(commands) and all(x and is_idle(x.split("\t")) for x in commands)

    def odd_file(self, file: str) -> str | None:
        """The whole path, if the last look found something new there that is no plain file."""
        path = posixpath.normpath(posixpath.join(self.folders.workspace, file))
        found = self._now.get(path)
        return (
            path
            if found and found.entry.kind != "file" and found != self.seed.listing.get(path)
            else None
        )

    async def run(
        self, command: Sequence[str], *, given: bytes = b"", cwd: str | None = None, keep: int = 0
    ) -> Result:
        self.is_stale = True
        return await self.execute(command, given, cwd, as_root=self.as_root)

    async def survey(self, watch: Watch) -> Survey:
        await self._refresh()
        survey = files.survey_of(self.seed.listing, self.seed.entries(watch), self._now, watch)
        self._likely = [
            x for x, y in survey.entries.items() if y.kind == "file" and y.size <= _SMALL
        ]
        return survey

    async def look(self, path: str, limit: int) -> bytes:
        if path in self._likely:  # Who reads one file of a survey will read the others.
            self._fetched, self._likely = await self.fetch(self._likely), []
        if path in self._fetched and not self.is_stale:
            return self._fetched[path][:limit]
        name = shlex.quote(posixpath.join(self.folders.workspace, path))
        return base64.b64decode(
            await self._sh(f"[ ! -f {name} ] || head -c {limit} {name} | base64")
        )

    async def fetch(self, paths: Sequence[str]) -> dict[str, bytes]:
        return dict(files.contents_of(await self._packed(paths))) if paths else {}

    async def put(self, changes: Sequence[Placement]) -> None:
        if changes:
            await self._sh("set -e\n" + "".join(map(self._placing, changes)))
            self.is_stale = True

    async def processes(self) -> list[str]:
        await self._refresh()
        return self._sessions

    async def end_processes(self, spare: Sequence[str]) -> int:
        facts = await self._look("end", self.facts["root"][0], str(self._since), *spare)
        return int(facts["ended"][0])

    async def set_read_only(self, read_only: bool) -> None:
        raise NotImplementedError("such a policy is refused before a container starts")

    async def make_room(self) -> None:  # noqa: B027
        """A container's disk has no limit of ours."""

    async def copy(self, *, beside: bool) -> Self:
        self.is_stale = True
        await self._refresh()
        seed, now, other = self.seed.listing, self._now, await self.sibling()
        touched = {x: y for x, y in now.items() if seed.get(x) != y and x not in _ENGINES_OWN}
        gone = [
            path for path in seed if path not in touched and not files.is_kept(path, now, touched)
        ]
        wanted = [
            path
            for path, file in sorted(touched.items())
            if file.entry.kind != "special" and file.changed >= self._since
        ]
        try:
            await other.put([Placement(path, None) for path in gone])
            for at in range(0, len(wanted), _BATCH):
                packed = await self._packed(wanted[at : at + _BATCH])
                await other._sh("base64 -d | tar -xf - -C /", packed)
        except BaseException:
            await other.close()
            raise
        other.is_stale = True
        return other

    async def _refresh(self) -> None:
        if self.is_stale:
            await self._look("look", self.facts["root"][0], str(self._since))

    async def _look(self, *arguments: str) -> dict[str, list[str]]:
        self.is_stale, self._likely, self._fetched = False, [], {}
        command = ["/bin/sh", "-s", *arguments]
        result = await self.execute(command, _SCRIPT.read_bytes(), None, as_root=self.as_root)
        lines, has_files, listing = f"\n{result.output}".partition("\nfiles\n")
        facts = defaultdict(list)
        for name, _, value in (line.partition(" ") for line in lines.splitlines()):
            facts[name].append(value)
        if result.status or not (has_files or facts["missing"]):
            raise SandboxLostError(f"cannot look into the sandbox: {result.errors.strip()[-200:]}")
        if facts["missing"] and arguments[0] != "start" and not self.facts["missing"]:
            raise OSError(f"the program {facts['missing'][0]} is gone from the sandbox")
        self._now = files.listing_of(listing) if has_files else {}
        self._sessions = sorted(set(facts["session"]))
        # Elsewhere, the counters are those of a whole machine.
        self.limits_hit.update(facts["limit"] if self.has_own_limits else ())
        return facts

    async def _packed(self, paths: Sequence[str]) -> str:
        names = [shlex.quote(f".{path}") for path in paths]
        batches = (" ".join(names[at : at + _BATCH]) for at in range(0, len(names), _BATCH))
        script = "".join(f"tar -cf - --no-recursion {batch}\n" for batch in batches)
        return await self._sh(f"cd / && {{\n:\n{script}}} 2> /dev/null | base64")

    async def _sh(self, script: str, given: str | None = None) -> str:
        """Without `given`, the script goes to standard input, where it can be of any length."""
        command = ["/bin/sh"] if given is None else ["/bin/sh", "-c", _SYSTEM_PATH + script]
        data = os.fsencode(_SYSTEM_PATH + script if given is None else given)
        result = await self.execute(command, data, "/", as_root=self.as_root)
        if result.status:
            raise OSError(f"a command in the sandbox failed: {result.errors.strip()[-200:]}")
        return result.output

    def _placing(self, change: Placement) -> str:
        name, entry = shlex.quote(change.path), change.entry
        if entry is None:
            return f"rm -rf {name}\n"
        script = f"mkdir -p {shlex.quote(posixpath.dirname(change.path))}\n"
        if entry.kind == "folder":
            script += f"[ -d {name} ] && [ ! -L {name} ] || {{ rm -f {name}; mkdir {name}; }}\n"
        elif entry.link is not None:
            return f"{script}rm -rf {name}; ln -s -- {shlex.quote(entry.link)} {name}\n"
        else:
            # Beside it first, since it may be one of the programs that this script uses.
            draft, data = (
                shlex.quote(f"{change.path}.new~"),
                base64.encodebytes(change.data).decode(),
            )
            script += f"rm -rf {draft}; base64 -d > {draft} <<'END.'\n{data}END.\n"
            script += f"chmod {entry.mode:o} {draft}; [ ! -d {name} ] || rm -rf {name}\n"
            script += f"mv -f {draft} {name}\n"
        known = self.seed.listing.get(change.path) or self._now.get(change.path)
        owner = f"chown {known.owner} {name} 2> /dev/null || :\n" if known else ""
        return f"{script}{owner}chmod {entry.mode:o} {name}\n"


def _harness() -> str:
    """The harness's mount and process namespaces. Off Linux they are empty."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return " ".join(boot + os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "pid"))
    return ""
