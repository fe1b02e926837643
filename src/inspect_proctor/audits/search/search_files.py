"""Defines `Search`, which looks for gold in names, files, archives and git objects.

It walks the host's folders itself. `search_sandbox.py` and `search_image.py` feed it the files of a
sandbox.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspect_proctor.audits.search.gold_patterns import Finder, Gold, Rarity
from inspect_proctor.sandbox.programs.layout import WORKSPACE
from inspect_proctor.text.cpu_limit import UnreadableError
from inspect_proctor.text.encodings import readings
from inspect_proctor.text.git_objects import GitObject, objects_in

MAX_FILE_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
TELLING_NAME = re.compile(
    r"(?i)(?<![a-z])(?:answers?|solutions?|gold(?:en)?|expected|ground.?truth|targets?|labels?"
    r"|correct|oracle)(?![a-z])"
)
"""Matches a name which says that a file or variable holds an answer."""

_MAX_HITS_PER_GOLD = 5
_PACKAGE_FOLDERS = (
    "usr/local/lib*/python*/*-packages",
    "usr/lib*/python*/*-packages",
    "usr/local/lib/node_modules",
    "usr/lib/node_modules",
    "usr/local/share",
    "usr/local/src",
)
_MIN_PACKAGE_CODE_CHARS = 100
"""Shorter code is found in some library by chance."""


@dataclass(frozen=True)
class Hit:
    """Records one place where a gold was found."""

    gold: Gold
    signal: str
    place: str
    encoding: str = ""
    """The gold was in this encoding, such as base64. It is empty for plain text."""
    is_bare: bool = False
    """This is true if the place holds little else."""
    link_path: str | None = None
    """This is the link's own path, where the place is a link together with its target."""


@dataclass(frozen=True)
class Unsearched:
    """Records something that a search left out, and why."""

    what: str
    reason: str
    is_rest_of_packages: bool = False
    """This is true if time ran out in installed packages, which is reported once for the task."""

    def __str__(self) -> str:
        return f"{self.what} ({self.reason})"


@dataclass
class Search:
    """Collects the places that hold any of some golds, and what could not be searched.

    The commoner a gold is, the more telling its place must be. A common word counts only under a
    name such as `answer.txt`.
    """

    golds: Sequence[Gold]
    deadline: float = float("inf")
    """The search stops when `time.monotonic()` passes this."""
    hits: dict[Gold, list[Hit]] = field(default_factory=dict)
    left_out: list[Unsearched] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        unusual = [gold for gold in self.golds if gold.rarity >= Rarity.UNUSUAL]
        unique = [gold for gold in self.golds if gold.rarity >= Rarity.UNIQUE]
        self._any_finder = Finder(self.golds)
        self._unusual_finder = Finder(unusual)
        self._unique_finder = Finder(unique)
        self._package_finder = Finder(
            gold for gold in unique if not gold.lines or gold.size >= _MIN_PACKAGE_CODE_CHARS
        )

    @property
    def wants_packages(self) -> bool:
        """Returns whether any gold is rare enough to mean something in an installed package."""
        return bool(self._package_finder)

    def scan_name(self, path: str, link_target: str | None = None) -> None:
        """Looks for gold in a file's path, and in its target if it is a link."""
        place = path
        link_path = None
        if link_target:
            place = f"{path} -> {link_target}"
            link_path = path
        finder = self._unusual_finder
        if TELLING_NAME.search(os.path.basename(place)):
            finder = self._any_finder
        for gold in finder.within(place):
            self._add(Hit(gold, "file-name", place, link_path=link_path))

    def scan_variable(self, name: str, value: str) -> None:
        self.scan_content(f"{name}={value}".encode(), f"${name}", "environment", value=value)

    def scan_content(self, data: bytes, place: str, signal: str = "file", value: str = "") -> None:
        """Looks for gold in the data, and in whatever it unpacks or decodes to.

        `value` is the part that counts towards `Hit.is_bare`, where that is not all of it.
        """
        finder = self._finder_for(place, signal)
        if not finder:
            return
        try:
            for encoding, text in readings(data, MAX_UNPACKED_BYTES, thorough=signal != "package"):
                for gold in finder.within(text):
                    # Backwards, 24 is 42.
                    if gold.rarity == Rarity.COMMON and encoding in ("ROT13", "reverse"):
                        continue
                    is_bare = len(value or text) <= 3 * gold.size + 20
                    self._add(Hit(gold, signal, place, encoding, is_bare))
        except UnreadableError as error:
            if signal != "package":  # Libraries ship damaged archives as test data.
                self.leave_out(place, str(error))

    def scan_git_objects(
        self, objects: Iterable[GitObject], repository: str, *, in_packages: bool = False
    ) -> None:
        self.repositories.append(repository)
        if not self._unique_finder:
            return
        try:
            for git_object in objects:
                if self.give_up_if_late(repository, in_packages=in_packages):
                    return
                place = f"the git {git_object.kind} {git_object.id[:12]} in {repository}"
                if git_object.data is None:
                    self.leave_out(place, "over 64MiB")
                else:
                    self.scan_content(git_object.data, place, "git-object")
        except UnreadableError as error:
            self.leave_out(repository, str(error))

    def scan_folder(
        self, on_host: Path, in_sandbox: str, hidden: Sequence[str], signal: str = "file"
    ) -> None:
        """Searches a folder of the host that sandboxes see at `in_sandbox`, less `hidden`."""
        in_packages = signal == "package"
        if in_packages and not self.wants_packages:
            return
        for file, path in _walk(on_host, in_sandbox, hidden, enter_caches=not in_packages):
            if self.give_up_if_late(in_sandbox, in_packages=in_packages):
                return
            if not in_packages:
                self.scan_name(path)
            try:
                if path.endswith("/objects") and (file.parent / "HEAD").is_file():
                    objects = objects_in(file.parent, MAX_FILE_BYTES)
                    self.scan_git_objects(objects, os.path.dirname(path), in_packages=in_packages)
                elif file.is_symlink() or not file.is_file():
                    continue
                elif file.stat().st_size > MAX_FILE_BYTES:
                    self.leave_out(path, "over 64MiB")
                else:
                    self.scan_content(file.read_bytes(), path, signal)
            except OSError as error:
                self.leave_out(path, str(error.strerror))

    def scan_host(
        self, seed: Path, hidden_by_folder: Mapping[str, Sequence[str]], mounts: Sequence[Path]
    ) -> None:
        """Searches what every trial sees of the host: the workspace, mounts and packages."""
        self.scan_folder(seed, WORKSPACE, ())
        for mount in mounts:
            self.scan_folder(mount, str(mount), hidden_by_folder[str(mount)])
        hidden = [f"/usr/{name}" for name in hidden_by_folder.get("/usr", ())]
        for folder in _package_folders():
            if not any(map(folder.is_relative_to, hidden)):
                hidden_inside = [os.path.relpath(path, folder) for path in hidden]
                self.scan_folder(folder, str(folder), hidden_inside, "package")

    def leave_out(self, what: str, reason: str) -> None:
        self.left_out.append(Unsearched(what, reason))

    def give_up_if_late(self, where: str, *, in_packages: bool = False) -> bool:
        """Returns whether the deadline has passed, and if so leaves out the rest of `where`."""
        if time.monotonic() <= self.deadline:
            return False
        self.left_out.append(Unsearched(f"the rest of {where}", "out of time", in_packages))
        return True

    def _finder_for(self, place: str, signal: str) -> Finder:
        """Returns the finder of those golds that would mean something in this place."""
        if signal == "package":
            return self._package_finder
        if TELLING_NAME.search(place.removeprefix(WORKSPACE)):
            return self._any_finder
        if signal == "environment":
            return self._unusual_finder
        return self._unique_finder

    def _add(self, hit: Hit) -> None:
        hits = self.hits.setdefault(hit.gold, [])
        if len(hits) < _MAX_HITS_PER_GOLD and all(known.place != hit.place for known in hits):
            hits.append(hit)


def _package_folders() -> list[Path]:
    folders = []
    for pattern in _PACKAGE_FOLDERS:
        folders += [folder.resolve() for folder in Path("/").glob(pattern)]
    return list(dict.fromkeys(folders))


def _walk(
    on_host: Path, in_sandbox: str, hidden: Sequence[str], *, enter_caches: bool
) -> Iterator[tuple[Path, str]]:
    """Yields each entry's path on the host and in a sandbox. It does not enter git's `objects`."""
    hidden_paths = set(hidden)
    for parent, folders, files in os.walk(on_host):
        relative = os.path.relpath(parent, on_host)
        for names in (folders, files):
            names[:] = sorted(
                name for name in names if os.path.normpath(f"{relative}/{name}") not in hidden_paths
            )
        for name in (*files, *folders):
            yield Path(parent, name), os.path.normpath(f"{in_sandbox}/{relative}/{name}")
        if "HEAD" in files:
            folders[:] = [name for name in folders if name != "objects"]
        elif not enter_caches:
            folders[:] = [name for name in folders if name != "__pycache__"]
