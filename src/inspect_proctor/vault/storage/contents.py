"""Defines what a vault holds once it is decrypted, and encodes and decodes that.

The format is JSON Lines: the head, then one item a line, then each file that the items name. The
names of the fields in this file are stored.
"""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from inspect_proctor.errors import InputError
from inspect_proctor.files.stored import check_format

FORMAT = 2

NewSplit = Literal["public", "holdout", "reserve"]
"""An item can be added to one of these splits."""
ItemSplit = Literal["public", "holdout", "reserve", "retired"]
ItemKind = Literal["sample", "case"]
"""An item is either a task's sample or a fork case."""
Fields = dict[str, Any]
"""Holds an item's own data. A sample's fields are named as in Inspect's `Sample`."""
Files = dict[str, bytes]
"""Maps a SHA-256 to a file's bytes, so that a file which many items share is stored once."""
FileTree = dict[str, str]
"""Maps each path in a folder to the digest of its file. A lone file has the empty path."""


class SandboxFiles(Struct, omit_defaults=True):
    """Lists a sandbox's config file and the files that it needs."""

    config: str
    """This is the config file's path in the tree."""
    tree: FileTree
    executable: list[str] = []
    folders: list[str] = []
    """These folders have to exist even if they are empty."""


class HeldFiles(Struct, omit_defaults=True):
    """Lists the files that the vault holds for the paths that one item names."""

    paths: dict[str, FileTree] = {}
    """Each key is a path as the item writes it."""
    sandbox: SandboxFiles | None = None

    @property
    def digests(self) -> set[str]:
        trees = list(self.paths.values())
        if self.sandbox:
            trees.append(self.sandbox.tree)
        return {digest for tree in trees for digest in tree.values()}


class Identity(Struct):
    """Holds the digests that tell whether two items are one. See `items/duplicates.py`."""

    questions: list[str]
    """Two items that share any of these ask the same question."""
    answer: str


class Item(Struct, omit_defaults=True):
    """An item is one sample or fork case in a vault.

    Its content never changes, which keeps old releases reproducible. Only its split and reason do.
    """

    number: int
    """Items are numbered from 1 as they are added. Unlike an id, a number gives nothing away."""
    id: str
    split: ItemSplit
    canary: str
    fields: Fields
    kind: ItemKind = "sample"
    reason: str | None = None
    """This says why it was retired, or is "corrected" for a public item that was replaced."""
    stored_files: HeldFiles | None = field(default=None, name="held")
    """This is None if it has no files, or if format 1 stored it and they are not taken in yet."""
    identity: Identity | None = None
    """This is stored only for a fork case, since only `forks` can read its wordings."""


class Recipe(Struct, omit_defaults=True):
    """Names a generator, with all that decides its items besides the seed."""

    name: str
    source: str
    """This is `reasoning-gym:NAME`, `FILE@FUNCTION` or `MODULE:FUNCTION`."""
    count: int
    args: Fields = {}
    version: str = ""
    """This is the version of reasoning-gym, or a digest of the function's file."""


class Release(Struct, omit_defaults=True):
    """A release is one version of the benchmark. It stores how it differs from the last."""

    number: int
    made: str
    seed: str
    added: list[int] = []
    removed: list[int] = []
    anchors: list[int] = []
    """These used items stay in the holdout, so that releases can be compared on them."""
    generators: list[Recipe] = []
    rotated: bool = False
    balance: str | None = None
    """The holdout was drawn evenly over the values of this key of the metadata."""


class Head(Struct):
    """The head is a vault's first line, which holds all but the items and their files."""

    format: int
    id: str
    recipients: list[str]
    """The readers are kept under the encryption, so one who can only commit cannot add one."""
    uses_key: str
    """This key opens every record of use, also those from before a reader joined."""
    public_stem: str
    """Every public item's canary begins with this."""
    private_stem: str
    releases: list[Release]
    code: dict[str, FileTree] = {}
    """This lists the files of each version of a generator, by their paths from its folder."""
    file_count: int = 0
    """This many of the last lines are files."""


class _FileLine(Struct):
    sha256: str
    base64: bytes


class Contents(Struct):
    """Holds a whole vault, decrypted."""

    head: Head
    items: list[Item]
    files: Files = {}

    @property
    def latest(self) -> Release:
        return self.head.releases[-1]

    def release(self, number: int | None) -> Release:
        """Returns the release with this number, or the latest for None."""
        if number is None:
            return self.latest
        if not 1 <= number <= self.latest.number:
            raise InputError(f"There is no release {number}. The latest is {self.latest.number}.")
        return self.head.releases[number - 1]

    def members(self, release: Release) -> Iterator[Item]:
        """Yields a release's public and held-out items, in the order in which they were added."""
        numbers: set[int] = set()
        for earlier in self.head.releases[: release.number]:
            numbers.difference_update(earlier.removed)
            numbers.update(earlier.added)
        return (self.items[number - 1] for number in sorted(numbers))

    def recipes(self) -> Iterator[Recipe]:
        """Yields the generators of every release."""
        for release in self.head.releases:
            yield from release.generators

    def attach_files(self, item: Item, held: HeldFiles, files: Files) -> None:
        """Gives an item its files, and copies their bytes into the vault from `files`."""
        item.stored_files = held
        self.files.update((digest, files[digest]) for digest in sorted(held.digests))

    def begin_release(self) -> Release:
        """Adds a release that has the same items as the latest, and returns it."""
        last = self.latest
        self.head.releases.append(
            Release(
                number=last.number + 1,
                made=now(),
                seed=last.seed,
                anchors=list(last.anchors),
                generators=list(last.generators),
                balance=last.balance,
            )
        )
        return self.latest

    def release_to_change(self, used_releases: set[int]) -> Release:
        """Returns the latest release, or begins a new one if that was rotated in or used."""
        if self.latest.rotated or self.latest.number in used_releases:
            return self.begin_release()
        return self.latest


class _Version(Struct):
    format: int


def now() -> str:
    """Returns the time in the form that a vault stores."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def as_list(value: Any) -> list[Any]:
    """Returns a list as it is, and any other value in a list. A target, for one, may be either."""
    return value if isinstance(value, list) else [value]


def add_file(files: Files, data: bytes) -> str:
    """Puts a file's bytes in `files`, and returns their digest."""
    digest = hashlib.sha256(data).hexdigest()
    files.setdefault(digest, data)
    return digest


def encode(contents: Contents) -> bytes:
    files = [_FileLine(digest, data) for digest, data in contents.files.items()]
    head = msgspec.structs.replace(contents.head, format=FORMAT, file_count=len(files))
    return msgspec.json.Encoder().encode_lines([head, *contents.items, *files])


def decode(data: bytes, name: str) -> Contents:
    """Reads a decrypted vault. An error names the file by `name`, and never quotes the data."""
    first_line, _, rest = data.partition(b"\n")
    try:
        check_format(name, msgspec.json.decode(first_line, type=_Version).format, FORMAT)
        head = msgspec.json.decode(first_line, type=Head)
        item_lines, *file_lines = rest.rstrip().rsplit(b"\n", head.file_count)
        if len(file_lines) < head.file_count:  # A vault with a generator may have no items.
            item_lines, file_lines = b"", [item_lines, *file_lines]
        items = msgspec.json.Decoder(Item).decode_lines(item_lines)
        stored = (msgspec.json.decode(line, type=_FileLine) for line in file_lines)
        files = {file.sha256: file.base64 for file in stored}
    except (ValueError, RecursionError):
        raise InputError(f"{name} decrypts, but does not hold a vault.") from None
    contents = Contents(head, items, files)
    if not _is_consistent(contents):
        raise InputError(f"{name} is damaged: its items, files and releases do not agree.")
    return contents


def _is_consistent(contents: Contents) -> bool:
    releases, items = contents.head.releases, contents.items
    if not (releases and _is_numbered_in_order(releases) and _is_numbered_in_order(items)):
        return False
    for release in releases:
        named = (*release.added, *release.removed, *release.anchors)
        if not all(1 <= number <= len(items) for number in named):
            return False
    return all(
        item.stored_files.digests <= contents.files.keys() for item in items if item.stored_files
    )


def _is_numbered_in_order(records: list[Release] | list[Item]) -> bool:
    return [record.number for record in records] == list(range(1, len(records) + 1))
