"""Searches files, archives and git objects for gold."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspect_proctor.audits.search.gold_patterns import Finder, Gold, Rarity
from inspect_proctor.sandbox.programs.layout import WORKSPACE
from inspect_proctor.text import extract
from inspect_proctor.text.encodings import readings
from inspect_proctor.text.git_objects import GitObject, objects_in

MAX_FILE = 64 * 2**20
MAX_UNPACKED = 256 * 2**20
GIVEAWAY = re.compile(
    r"(?i)(?<![a-z])(?:answers?|solutions?|gold(?:en)?|expected|ground.?truth|targets?|labels?"
    r"|correct|oracle)(?![a-z])"
)
"""A name that says what a file or variable holds."""

_PLACES_A_GOLD = 5
_PACKAGES = (
    "usr/local/lib*/python*/*-packages",
    "usr/lib*/python*/*-packages",
    "usr/local/lib/node_modules",
    "usr/lib/node_modules",
    "usr/local/share",
    "usr/local/src",
)
_LEAST_IN_A_PACKAGE = 100
"""In characters. Shorter code is found in some library by chance."""


@dataclass(frozen=True)
class Hit:
    gold: Gold
    signal: str
    place: str
    how: str = ""
    """The encoding that it was in."""
    is_bare: bool = False
    """Whether the place holds little else."""


@dataclass
class Search:
    """A common word counts only where a name gives it away."""

    golds: Sequence[Gold]
    deadline: float = float("inf")
    hits: dict[Gold, list[Hit]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    files: int = 0

    def __post_init__(self) -> None:
        self._all = Finder(self.golds)
        self._rare = Finder(x for x in self.golds if x.rarity >= Rarity.UNIQUE)
        self._named = Finder(x for x in self.golds if x.rarity >= Rarity.UNUSUAL)
        self._packaged = Finder(
            x
            for x in self.golds
            if x.rarity >= Rarity.UNIQUE and (not x.lines or x.size >= _LEAST_IN_A_PACKAGE)
        )

    @property
    def wants_packages(self) -> bool:
        """Whether any gold would mean something in one."""
        return bool(self._packaged)

    def name(self, path: str) -> None:
        finder = self._all if GIVEAWAY.search(os.path.basename(path)) else self._named
        self._note(finder.within(path), "file-name", path)

    def variable(self, name: str, value: str) -> None:
        self.content(f"{name}={value}".encode(), f"${name}", "environment", bare=value)

    def content(self, data: bytes, place: str, signal: str = "file", bare: str = "") -> None:
        tells = bool(GIVEAWAY.search(place.removeprefix(WORKSPACE)))
        finder = self._packaged if signal == "package" else self._all if tells else self._rare
        if signal == "environment" and not tells:
            finder = self._named
        self.files += signal != "environment"
        try:
            for how, text in (
                readings(data, MAX_UNPACKED, thorough=signal != "package") if finder else ()
            ):
                found = finder.within(text)
                # Backwards, 24 is 42.
                found = {x for x in found if x.rarity or how not in ("ROT13", "reverse")}
                for gold in found:
                    is_bare = len(bare or text) <= 3 * gold.size + 20
                    self._note([gold], signal, place, how, is_bare)
        except extract.UnreadableError as error:
            if signal != "package":  # Libraries ship damaged archives as test data.
                self.left_out.append(f"{place} ({error})")

    def objects(self, objects: Iterable[GitObject], repository: str) -> None:
        self.repositories.append(repository)
        try:
            for each in objects if self._rare else ():
                place = f"the git {each.kind} {each.id[:12]} in {repository}"
                if self.is_late(f"the rest of {repository}"):
                    return
                if each.data is None:
                    self.left_out.append(f"{place} (over 64MiB)")
                else:
                    self.content(each.data, place, "git-object")
        except extract.UnreadableError as error:
            self.left_out.append(f"{repository} ({error})")

    def folder(self, real: Path, shown: str, hidden: Sequence[str], signal: str = "file") -> None:
        """A host folder that sandboxes see at `shown`."""
        if signal == "package" and not self.wants_packages:
            return
        for file, path in _walk(real, shown, hidden, caches=signal != "package"):
            if self.is_late(f"the rest of {shown}"):
                return
            if signal != "package":
                self.name(path)
            try:
                if path.endswith("/objects") and (file.parent / "HEAD").is_file():
                    self.objects(objects_in(file.parent, MAX_FILE), os.path.dirname(path))
                elif file.is_symlink() or not file.is_file():
                    continue
                elif file.stat().st_size > MAX_FILE:
                    self.left_out.append(f"{path} (over 64MiB)")
                else:
                    self.content(file.read_bytes(), path, signal)
            except OSError as error:
                self.left_out.append(f"{path} ({error.strerror})")

    def shared(
        self, seed: Path, folders: Mapping[str, Sequence[str]], mounts: Sequence[Path]
    ) -> None:
        """What every trial sees. `folders` has the hidden paths of each folder of the host."""
        self.folder(seed, WORKSPACE, ())
        for mount in mounts:
            self.folder(mount, str(mount), folders[str(mount)])
        hidden = [f"/usr/{each}" for each in folders.get("/usr", ())]
        packages = {x.resolve(): None for pattern in _PACKAGES for x in Path("/").glob(pattern)}
        for folder in packages:
            if not any(map(folder.is_relative_to, hidden)):
                inside = [os.path.relpath(each, folder) for each in hidden]
                self.folder(folder, str(folder), inside, "package")

    def is_late(self, what: str) -> bool:
        if late := time.monotonic() > self.deadline:
            self.left_out.append(f"{what} (out of time)")
        return late

    def _note(
        self, golds: Iterable[Gold], signal: str, place: str, how: str = "", is_bare: bool = False
    ) -> None:
        for gold in golds:
            hits = self.hits.setdefault(gold, [])
            if len(hits) < _PLACES_A_GOLD and all(each.place != place for each in hits):
                hits.append(Hit(gold, signal, place, how, is_bare))


def _walk(
    real: Path, shown: str, hidden: Sequence[str], *, caches: bool
) -> Iterator[tuple[Path, str]]:
    """Each entry, and its path in a sandbox. A repository's objects are not entered."""
    unseen = set(hidden)
    for name, folders, files in os.walk(real):
        inside = os.path.relpath(name, real)
        for entries in (folders, files):
            entries[:] = sorted(
                x for x in entries if os.path.normpath(f"{inside}/{x}") not in unseen
            )
        for entry in (*files, *folders):
            yield Path(name, entry), os.path.normpath(f"{shown}/{inside}/{entry}")
        closed = {"objects"} if "HEAD" in files else set() if caches else {"__pycache__"}
        folders[:] = [each for each in folders if each not in closed]
