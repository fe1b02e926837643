"""Tells when two items are one: when the model is given the same, whatever else differs. Pure."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

import msgspec

from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.storage.contents import (
    Contents,
    Fields,
    Files,
    Held,
    Identity,
    Item,
    Kind,
)

_LETTERS = {letter: place for place, letter in enumerate(ascii_uppercase)}


def normal(text: str) -> str:
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", lines).strip().strip("\ufeff\u200b").strip()


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


class Identifier:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._file_digests: dict[str, str] = {}

    def of(self, kind: Kind, fields: Fields, held: Held | None) -> Identity:
        if kind == "case":  # One that `forks` has not read is known only by all its fields.
            return Identity([digest_of(fields)], "")
        held = held or Held()
        choices = [normal(each) for each in fields.get("choices", ())]
        answer = _answer(fields.get("target", ""), choices)
        rest = [sorted(choices), self._sandbox_content(fields, held), _config(fields, held)]
        questions = [digest_of([self._messages(fields, held, normal), rest])]
        # Letter case and spacing can be the point of a question, but not if the answer is the same.
        if answer:
            questions.append(digest_of([self._messages(fields, held, _loose), rest, answer]))
        return Identity(questions, digest_of(answer))

    def _messages(self, fields: Fields, held: Held, form: Callable[[str], str]) -> list[object]:
        if isinstance(fields["input"], str):
            return [["user", [form(fields["input"])], None]]
        return [
            [
                message["role"],
                [self._part(each, held, form) for each in references.parts_of(message)],
                message.get("tool_calls") or None,
            ]
            for message in fields["input"]
        ]

    def _part(self, part: Any, held: Held, form: Callable[[str], str]) -> object:
        if references.is_media(part):
            return self._content(part[part["type"]], held)
        if isinstance(part, dict) and part.get("type") == "text":
            part = part.get("text")
        return form(part) if isinstance(part, str) else part

    def _sandbox_content(self, fields: Fields, held: Held) -> list[object]:
        files = {}
        for name, value in fields.get("files", {}).items():
            for path, digest in self._content(value, held).items():
                files[references.joined(name, path).removeprefix("./")] = digest
        setup = fields.get("setup")
        return [files, self._content(setup, held) if setup else None]

    def _content(self, value: str, held: Held) -> dict[str, str]:
        if value in held.paths:
            return {path: self._of_file(digest) for path, digest in held.paths[value].items()}
        try:
            return {"": _of_bytes(references.bytes_of(value))}
        except ValueError:  # Format 1 took in damaged data URLs.
            return {"": value}

    def _of_file(self, digest: str) -> str:
        if digest not in self._file_digests:
            self._file_digests[digest] = _of_bytes(self._files[digest])
        return self._file_digests[digest]


class Twins:
    """An index of a vault's items by their questions."""

    def __init__(self, contents: Contents) -> None:
        self._identifier = Identifier(contents.files)
        self._by_question: dict[str, list[Item]] = defaultdict(list)
        self.identities: dict[int, Identity] = {}
        """By the item's number."""
        for item in contents.items:
            self.add(item)

    def add(self, item: Item, identity: Identity | None = None) -> None:
        identity = (
            identity or item.identity or self._identifier.of(item.kind, item.fields, item.held)
        )
        self.identities[item.number] = identity
        for question in identity.questions:
            self._by_question[question].append(item)

    def asking(self, identity: Identity) -> list[Item]:
        """Returns the items with this question, oldest first."""
        found = {
            x.number: x for each in identity.questions for x in self._by_question.get(each, ())
        }
        return [found[number] for number in sorted(found)]

    def with_twins(self, numbers: Iterable[int]) -> set[int]:
        # A record of use from another branch may name an item that this vault has not.
        known = (self.identities[number] for number in numbers if number in self.identities)
        questions = {question for identity in known for question in identity.questions}
        return {item.number for question in questions for item in self._by_question[question]}

    def repeats(self, items: Sequence[Item]) -> set[int]:
        """Returns the numbers of the items that ask what an earlier one in `items` asks."""
        asked: set[str] = set()
        found = set()
        for item in items:
            questions = self.identities[item.number].questions
            if not asked.isdisjoint(questions):
                found.add(item.number)
            asked.update(questions)
        return found


def published(contents: Contents, twins: Twins) -> set[int]:
    """Returns the private items that have a public twin, as a vault of format 1 may."""
    public = {item.number for item in contents.items if item.split == "public"}
    return twins.with_twins(public) - public


def _loose(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", normal(text)).casefold().split())


def _answer(target: str | list[str], choices: Sequence[str]) -> list[str]:
    """A letter stands for its choice, so that the order of the choices does not matter."""
    answers = set()
    for each in map(normal, [target] if isinstance(target, str) else target):
        place = _LETTERS.get(each, len(choices))
        answers.add(choices[place] if place < len(choices) else each)
    return sorted(answers - {""})


def _config(fields: Fields, held: Held) -> object:
    return held.sandbox.tree if held.sandbox else references.sandbox_of(fields)[1]


def _of_bytes(data: bytes) -> str:
    with suppress(UnicodeDecodeError):  # A binary file counts as it is.
        data = normal(data.decode()).encode()
    return hashlib.sha256(data).hexdigest()
