"""What a vault holds once it is decrypted: JSON Lines of a head, the items and their files."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from inspect_proctor.errors import InputError

FORMAT = 2

Given = Literal["public", "holdout", "reserve"]
Standing = Literal["public", "holdout", "reserve", "retired"]
Kind = Literal["sample", "case"]
Fields = dict[str, Any]
Files = dict[str, bytes]
"""By their SHA-256, so that a file which many items share is stored once."""
Tree = dict[str, str]
"""The digest of each file, by its path in a folder. A lone file has the empty path."""


class SandboxFiles(Struct, omit_defaults=True):
    """A sandbox's config, with the files that it needs."""

    config: str
    """Its path in the tree."""
    tree: Tree
    executable: list[str] = []
    folders: list[str] = []
    """Those that have to exist even if they are empty."""


class Held(Struct, omit_defaults=True):
    """What the vault took in for the paths that one item names."""

    paths: dict[str, Tree] = {}
    """By the path as the item writes it."""
    sandbox: SandboxFiles | None = None

    @property
    def digests(self) -> set[str]:
        trees = list(self.paths.values())
        if self.sandbox:
            trees.append(self.sandbox.tree)
        return {digest for tree in trees for digest in tree.values()}


class Identity(Struct):
    """Digests that tell whether two items are one. See `twins`."""

    questions: list[str]
    """Two items that share any of these ask the same question."""
    answer: str


class Item(Struct, omit_defaults=True):
    """Only its standing ever changes, which is what keeps old releases reproducible."""

    number: int
    """Its place in the vault, from 1. Unlike its id, this gives nothing away."""
    id: str
    split: Standing
    canary: str
    fields: Fields
    kind: Kind = "sample"
    reason: str | None = None
    """Why it was retired, or "corrected" for a public item that another has replaced."""
    held: Held | None = None
    """None if it has no files, or if format 1 stored it and they have not been taken in."""
    identity: Identity | None = None
    """Of a fork case, since only `forks` can read its wordings."""


class Recipe(Struct, omit_defaults=True):
    """A generator, with all that decides its items besides the seed."""

    name: str
    source: str
    """`reasoning-gym:NAME`, `FILE@FUNCTION` or `MODULE:FUNCTION`."""
    count: int
    args: Fields = {}
    version: str = ""
    """Of reasoning-gym, or a digest of the function's file."""


class Release(Struct, omit_defaults=True):
    """Stored as its difference from the release before."""

    number: int
    made: str
    seed: str
    added: list[int] = []
    removed: list[int] = []
    anchors: list[int] = []
    generators: list[Recipe] = []
    rotated: bool = False
    balance: str | None = None


class Head(Struct):
    format: int
    id: str
    recipients: list[str]
    """Kept under the encryption, so that one who can only commit cannot add a reader."""
    uses_key: str
    """Opens every record of use, also those from before a reader joined."""
    public_stem: str
    private_stem: str
    releases: list[Release]
    code: dict[str, Tree] = {}
    """The files of each version of a generator, by their paths from its folder."""
    file_count: int = 0
    """How many of the last lines are files."""


class _File(Struct):
    sha256: str
    base64: bytes


class Contents(Struct):
    head: Head
    items: list[Item]
    files: Files = {}

    @property
    def latest(self) -> Release:
        return self.head.releases[-1]

    def release(self, number: int | None) -> Release:
        if number is None:
            return self.latest
        if not 1 <= number <= self.latest.number:
            raise InputError(f"There is no release {number}. The latest is {self.latest.number}.")
        return self.head.releases[number - 1]

    def members(self, release: Release) -> Iterator[Item]:
        """Its public and held-out items, in the order in which they were added."""
        numbers: set[int] = set()
        for each in self.head.releases[: release.number]:
            numbers.difference_update(each.removed)
            numbers.update(each.added)
        return (self.items[number - 1] for number in sorted(numbers))

    def begin_release(self) -> Release:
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

    def open_release(self, used: set[int]) -> Release:
        """The one to add to. A release is fixed once it was rotated in, or a run has used it."""
        is_fixed = self.latest.rotated or self.latest.number in used
        return self.begin_release() if is_fixed else self.latest


class _Version(Struct):
    format: int


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def encode(contents: Contents) -> bytes:
    files = [_File(digest, data) for digest, data in contents.files.items()]
    head = msgspec.structs.replace(contents.head, format=FORMAT, file_count=len(files))
    return msgspec.json.Encoder().encode_lines([head, *contents.items, *files])


def decode(data: bytes, name: str) -> Contents:
    """No message quotes the data."""
    first, _, rest = data.partition(b"\n")
    try:
        if (version := msgspec.json.decode(first, type=_Version).format) > FORMAT:
            raise InputError(f"{name} has format {version}. Upgrade Proctor to open it.")
        head = msgspec.json.decode(first, type=Head)
        item_lines, *file_lines = rest.rstrip().rsplit(b"\n", head.file_count)
        if len(file_lines) < head.file_count:  # A vault with a generator may have no items.
            item_lines, file_lines = b"", [item_lines, *file_lines]
        items = msgspec.json.Decoder(Item).decode_lines(item_lines)
        stored = (msgspec.json.decode(line, type=_File) for line in file_lines)
        files = {each.sha256: each.base64 for each in stored}
    except (ValueError, RecursionError):
        raise InputError(f"{name} decrypts, but does not hold a vault.") from None
    named = (n for each in head.releases for n in (*each.added, *each.removed, *each.anchors))
    if not (
        head.releases
        and all(each.number == n for n, each in enumerate(head.releases, 1))
        and all(each.number == n for n, each in enumerate(items, 1))
        and all(1 <= n <= len(items) for n in named)
        and all(each.held.digests <= files.keys() for each in items if each.held)
    ):
        raise InputError(f"{name} is damaged: its items, files and releases do not agree.")
    return Contents(head, items, files)
