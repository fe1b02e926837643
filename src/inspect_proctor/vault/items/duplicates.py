"""Tells when two items are duplicates: when the model is given the same, whatever else differs.

`add` uses this to leave out an item that the vault has. `rotate` and `status` use it so that the
use of one item counts for its duplicates, which a correction or a vault of format 1 may leave.
"""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

import msgspec

from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.storage.contents import (
    Contents,
    Fields,
    Files,
    HeldFiles,
    Identity,
    Item,
    ItemKind,
    as_list,
)

if TYPE_CHECKING:  # `status` has no need to load the reader of tables.
    from inspect_proctor.vault.items.read_items import Entry

_CHOICE_INDEX = {letter: index for index, letter in enumerate(ascii_uppercase)}
_UNIQUE = Identity(questions=[], answer="")
"""Stands in for the identity of a sample whose wording no other has. It matches nothing."""


def normalize_text(text: str) -> str:
    """Returns the text without differences of line endings, Unicode form and outer space."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", lines).strip().strip("\ufeff\u200b").strip()


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


class Identifier:
    """Works out the identity of items, whose held files are among `files`."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._normal_digests: dict[str, str] = {}

    def identify(self, kind: ItemKind, fields: Fields, held: HeldFiles | None) -> Identity:
        if kind == "case":  # One that `forks` has not read is known only by all its fields.
            return Identity([digest_of(fields)], "")
        held = held or HeldFiles()
        choices = [normalize_text(choice) for choice in fields.get("choices", ())]
        answers = _answers(fields.get("target", ""), choices)
        rest = [sorted(choices), self._files_and_setup(fields, held), _sandbox_config(fields, held)]
        questions = [digest_of([self._messages(fields, held, normalize_text), rest])]
        # Letter case and spacing can be the point of a question, but not if the answer is the same.
        if answers:
            questions.append(digest_of([self._messages(fields, held, _loose), rest, answers]))
        return Identity(questions, digest_of(answers))

    def _messages(
        self, fields: Fields, held: HeldFiles, normalize: Callable[[str], str]
    ) -> list[object]:
        if isinstance(fields["input"], str):
            return [["user", [normalize(fields["input"])], None]]
        messages: list[object] = []
        for message in fields["input"]:
            parts = [self._part(part, held, normalize) for part in references.parts_of(message)]
            messages.append([message["role"], parts, message.get("tool_calls") or None])
        return messages

    def _part(self, part: Any, held: HeldFiles, normalize: Callable[[str], str]) -> object:
        if references.is_media(part):
            return self._digests_by_path(part[part["type"]], held)
        part = _unwrap_text(part)
        if isinstance(part, str):
            return normalize(part)
        return part

    def _files_and_setup(self, fields: Fields, held: HeldFiles) -> list[object]:
        files = {}
        for name, value in fields.get("files", {}).items():
            for path, digest in self._digests_by_path(value, held).items():
                files[references.destination_of(name, path).removeprefix("./")] = digest
        setup = None
        if fields.get("setup"):
            setup = self._digests_by_path(fields["setup"], held)
        return [files, setup]

    def _digests_by_path(self, value: str, held: HeldFiles) -> dict[str, str]:
        """Returns the same for the path of a file as for its content."""
        if value in held.paths:
            return {path: self._of_held(digest) for path, digest in held.paths[value].items()}
        return {"": _normal_digest(references.stored_bytes_of(value))}

    def _of_held(self, digest: str) -> str:
        if digest not in self._normal_digests:
            self._normal_digests[digest] = _normal_digest(self._files[digest])
        return self._normal_digests[digest]


class DuplicateIndex:
    """Finds a vault's items by their questions, also for `entries` that are about to be added."""

    def __init__(self, contents: Contents, entries: Sequence["Entry"] = ()) -> None:
        self._items = contents.items
        self._by_question: dict[str, list[Item]] = defaultdict(list)
        self.identities: dict[int, Identity] = {}
        """Maps an item's number to its identity, which has a meaning only in this index."""
        files = contents.files | _files_of(entries)
        identities = _identities([*contents.items, *entries], Identifier(files))
        self.entry_identities = identities[len(contents.items) :]
        for item, identity in zip(contents.items, identities, strict=False):
            self.add(item, identity)

    def add(self, item: Item, identity: Identity) -> None:
        self.identities[item.number] = identity
        for question in identity.questions:
            self._by_question[question].append(item)

    def items_asking(self, identity: Identity) -> list[Item]:
        """Returns the items with this question, oldest first."""
        return [self._items[number - 1] for number in sorted(self._numbers(identity.questions))]

    def with_duplicates(self, numbers: Iterable[int]) -> set[int]:
        """Returns these items' numbers, and those of their duplicates."""
        # A record of use from another branch may name an item that this vault has not.
        known = self.identities.keys() & numbers
        questions = {question for number in known for question in self.identities[number].questions}
        return known | self._numbers(questions)

    def repeats(self, items: Sequence[Item]) -> set[int]:
        """Returns the numbers of the items that ask what an earlier one in `items` asks."""
        asked: set[str] = set()
        repeats = set()
        for item in items:
            questions = self.identities[item.number].questions
            if not asked.isdisjoint(questions):
                repeats.add(item.number)
            asked.update(questions)
        return repeats

    def leaked(self, exposed: set[int]) -> set[int]:
        """Returns the numbers of the items that are no longer secret, given the `exposed` ones.

        Those also include what was retired as leaked, each duplicate, and any private item with a
        public duplicate, which a vault of format 1 may have.
        """
        retired = {item.number for item in self._items if item.reason == "leaked"}
        public = {item.number for item in self._items if item.split == "public"}
        return self.with_duplicates(exposed | retired) | (self.with_duplicates(public) - public)

    def _numbers(self, questions: Iterable[str]) -> set[int]:
        numbers: set[int] = set()
        for question in questions:
            numbers.update(item.number for item in self._by_question.get(question, ()))
        return numbers


def _files_of(entries: Iterable["Entry"]) -> Files:
    """Returns the files that these entries bring with them."""
    files = {}
    for entry in entries:
        if entry.stored_files:
            files.update({digest: entry.files[digest] for digest in entry.stored_files.digests})
    return files


def _identities(items: Sequence["Item | Entry"], identifier: Identifier) -> list[Identity]:
    """Returns each item's identity. That is slow to work out, and most items need none."""
    wordings = [_wording_hash(item.fields) if item.kind == "sample" else None for item in items]
    counts = Counter(wordings)
    identities = []
    for item, wording in zip(items, wordings, strict=True):
        if item.identity:
            identities.append(item.identity)
        elif wording is not None and counts[wording] == 1:
            identities.append(_UNIQUE)
        else:
            identities.append(identifier.identify(item.kind, item.fields, item.stored_files))
    return identities


def _wording_hash(fields: Fields) -> int:
    """Returns a quick hash of a sample's text, which is the same for any two duplicates."""
    if isinstance(fields["input"], str):
        return hash(_loose(fields["input"]))
    texts = []
    for message in fields["input"]:
        parts = map(_unwrap_text, references.parts_of(message))
        texts += [_loose(part) for part in parts if isinstance(part, str)]
    return hash(" ".join(texts))


def _unwrap_text(part: Any) -> Any:
    """Returns the text of a message's text part, and any other part as it is."""
    if isinstance(part, dict) and part.get("type") == "text":
        return part.get("text")
    return part


def _loose(text: str) -> str:
    """Returns the text without differences of letter case and inner spacing either."""
    if not text.isascii():  # ASCII has only one form, and this runs for every item.
        text = unicodedata.normalize("NFKC", normalize_text(text))
    return " ".join(text.casefold().split())


def _answers(target: str | list[str], choices: Sequence[str]) -> list[str]:
    """Returns the answers with each letter's choice in its place, so their order is no matter."""
    answers = set()
    for answer in map(normalize_text, as_list(target)):
        if answer in _CHOICE_INDEX and _CHOICE_INDEX[answer] < len(choices):
            answers.add(choices[_CHOICE_INDEX[answer]])
        else:
            answers.add(answer)
    return sorted(answers - {""})


def _sandbox_config(fields: Fields, held: HeldFiles) -> object:
    if held.sandbox:
        return held.sandbox.tree
    return references.sandbox_of(fields).config


def _normal_digest(data: bytes) -> str:
    with suppress(UnicodeDecodeError):  # A binary file counts as it is.
        data = normalize_text(data.decode()).encode()
    return hashlib.sha256(data).hexdigest()
