"""Adds items, generators and readers to a vault's contents. Pure."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.leaks.provenance import canary
from inspect_proctor.vault import seeds
from inspect_proctor.vault.contents import Contents, Fields, Given, Item, Recipe
from inspect_proctor.vault.intake import Entry, split_named

_canonical = msgspec.json.Encoder(order="sorted").encode
_OTHER_SPLITS = ("train", "test", "dev", "development", "val", "valid", "validation", "eval")
"""These say nothing of what may be published. Any other word may be a slip for one that does."""


class Added(NamedTuple):
    splits: Counter[str]
    known: int
    """How many were there already."""
    unanswered: int
    release: int


def add(contents: Contents, entries: Sequence[Entry], split: Given | None, used: set[int]) -> Added:
    """`used` are the releases that runs have used. Adding an item again changes nothing."""
    index = _Index(contents.items)
    head, secret = contents.head, contents.head.releases[0].seed
    new: list[Item] = []
    for entry in entries:
        to, fields = _split_of(entry, split)
        if index.holds(entry, fields, to):
            continue
        number = len(contents.items) + 1
        own = seeds.fresh()
        item = Item(
            number=number,
            id=entry.id or f"item-{seeds.derived(secret, 'id', number)[:12]}",
            split=to,
            canary=canary(head.public_stem if to == "public" else head.private_stem, own),
            fields=fields,
            kind=entry.kind,
        )
        contents.items.append(item)
        index.add(item, entry.place)
        new.append(item)
    if live := [item.number for item in new if item.split != "reserve"]:
        contents.open_release(used).added += live
    unanswered = sum(item.kind == "sample" and not item.fields["target"] for item in new)
    splits = Counter[str](item.split for item in new)
    return Added(splits, len(entries) - len(new), unanswered, contents.latest.number)


def without_twins(contents: Contents, entries: Sequence[Entry]) -> list[Entry]:
    """A generator may well repeat itself, or an item of another split."""
    known = {_question(item.fields) for item in contents.items}
    fresh = {_question(entry.fields): entry for entry in entries}
    return [entry for question, entry in fresh.items() if question not in known]


def set_generator(contents: Contents, name: str, recipe: Recipe | None, used: set[int]) -> None:
    """None takes the generator out."""
    known = {each.name: each for each in contents.latest.generators}
    if recipe is None and name not in known:
        advice = suggestion(name, known) if known else "It has none."
        raise InputError(f'The vault has no generator "{name}". {advice}')
    if known.get(name) != recipe:
        changed = known | {name: recipe}
        contents.open_release(used).generators = [x for x in changed.values() if x is not None]


def set_readers(contents: Contents, added: Sequence[str], removed: Sequence[str]) -> None:
    head = contents.head
    if set(removed) - set(head.recipients):
        raise InputError("That key is not a recipient. `proctor vault status` lists them.")
    head.recipients = [x for x in dict.fromkeys([*head.recipients, *added]) if x not in removed]
    if removed:
        # Whoever leaves may have kept the seed, and with it every later run's items.
        contents.begin_release().seed = seeds.fresh()


def _split_of(entry: Entry, flag: Given | None) -> tuple[Given, Fields]:
    own = split_named(entry.split)
    if own and flag and own != flag:
        raise InputError(f"{entry.place}: its split is {own}, and --split says {flag}.")
    if entry.split and not own:
        if not flag and entry.split.casefold() not in _OTHER_SPLITS:
            raise InputError(
                f"{entry.place}: its split is not public, holdout or reserve. "
                "Give --split, and the column is kept as metadata."
            )
        metadata = {"split": entry.split, **entry.fields.get("metadata", {})}
        return flag or "holdout", entry.fields | {"metadata": metadata}
    return own or flag or "holdout", entry.fields


class _Index:
    def __init__(self, items: Sequence[Item]) -> None:
        self._ids: dict[str, tuple[Item, str]] = {}
        self._wholes: dict[bytes, tuple[Item, str]] = {}
        self._questions: dict[bytes, tuple[Item, str]] = {}
        for item in items:
            self.add(item, "")

    def add(self, item: Item, place: str) -> None:
        self._ids[item.id] = self._wholes[_canonical(item.fields)] = item, place
        self._questions[_question(item.fields)] = item, place

    def holds(self, entry: Entry, fields: Fields, split: Given) -> bool:
        """Raises where the entry is at odds with an item."""
        twin = self._questions.get(_question(fields))
        if twin and (twin[0].split == "public") != (split == "public"):
            raise InputError(
                f"{entry.place} is the same as {_name(*twin)}, which is {twin[0].split}. "
                "An item cannot be both public and private."
            )
        if _canonical(fields) in self._wholes:
            return True
        if namesake := self._ids.get(entry.id or ""):
            raise InputError(
                f"{entry.place} has the id of {_name(*namesake)}, and differs from it. "
                "Items never change, so give it another id."
            )
        return False


def _question(fields: Fields) -> bytes:
    """Without an answer, samples with one prompt may still be different tasks."""
    if not (fields.get("target") and isinstance(fields.get("input"), str)):
        return _canonical(fields)
    words = fields["input"].casefold().split()
    return _canonical([words, fields["target"], fields.get("choices"), fields.get("files")])


def _name(item: Item, place: str) -> str:
    return place or f"the vault's item {item.number}"
