"""Adds items, generators and readers to a vault's contents. Pure."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.leaks.vault_labels import canary
from inspect_proctor.vault.generators import seeds
from inspect_proctor.vault.items.duplicates import Identifier, Twins
from inspect_proctor.vault.items.read_items import Entry, split_named
from inspect_proctor.vault.named_files.references import Inliner
from inspect_proctor.vault.storage import migration
from inspect_proctor.vault.storage.contents import (
    Contents,
    Fields,
    Given,
    Held,
    Identity,
    Item,
    Recipe,
    Standing,
)

_OTHER_SPLITS = ("train", "test", "dev", "development", "val", "valid", "validation", "eval")
"""These say nothing of what may be published. Any other word may be a slip for one that does."""


class Added(NamedTuple):
    splits: Counter[str]
    known: int
    """How many were there already, or came twice."""
    unanswered: int
    release: int
    corrected: int = 0
    files: int = 0
    """How many files the vault did not hold before."""


def add(
    contents: Contents,
    entries: Sequence[Entry],
    split: Given | None,
    used: set[int],
    *,
    correct: bool = False,
) -> Added:
    """`used` are the releases that runs have used. Adding an item again changes nothing.

    With `correct`, an entry takes the place of the item that has its question, if the two differ.
    """
    files_before = len(contents.files)
    identifier = _identifier_for(entries)
    _complete_old_items(contents, entries, identifier)
    index = _Index(contents)
    new: list[Item] = []
    corrections: list[tuple[Item, Item]] = []
    for entry in entries:
        to, fields = _split_of(entry, split)
        entry = entry._replace(fields=fields)
        identity = entry.identity or identifier.of(entry.kind, fields, entry.held)
        twin = index.twin_of(entry, identity, to, correct=correct)
        if twin is None:
            index.require_free_id(entry, None)
            new.append(item := _append(contents, entry, to))
        elif correct and twin.number not in index.places and _differs(contents, twin, entry):
            index.require_free_id(entry, twin)
            item = _append(contents, entry._replace(id=entry.id or twin.id), twin.split)
            corrections.append((twin, item))
        else:
            continue
        index.add(item, identity, entry.place)
    if corrections:
        _replace(contents, corrections)
    if live := [item.number for item in new if item.split != "reserve"]:
        contents.open_release(used).added += live
    return Added(
        splits=Counter[str](item.split for item in new),
        known=len(entries) - len(new) - len(corrections),
        unanswered=sum(item.kind == "sample" and not item.fields["target"] for item in new),
        release=contents.latest.number,
        corrected=len(corrections),
        files=len(contents.files) - files_before,
    )


def without_twins(contents: Contents, entries: Sequence[Entry]) -> list[Entry]:
    """A generator may well repeat itself, or an item of another split."""
    identifier = _identifier_for(entries)
    asked = {x for identity in Twins(contents).identities.values() for x in identity.questions}
    fresh = []
    for entry in entries:
        questions = identifier.of(entry.kind, entry.fields, entry.held).questions
        if asked.isdisjoint(questions):
            fresh.append(entry)
        asked.update(questions)
    return fresh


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


def _identifier_for(entries: Sequence[Entry]) -> Identifier:
    return Identifier(
        {x: entry.files[x] for entry in entries if entry.held for x in entry.held.digests}
    )


def _complete_old_items(
    contents: Contents, entries: Sequence[Entry], identifier: Identifier
) -> None:
    """Gives an item of format 1 the files of an entry that names the same paths."""
    waiting = list(filter(migration.is_waiting, contents.items))
    if not waiting:
        return
    by_paths = {identifier.of(x.kind, x.fields, None).questions[0]: x for x in entries if x.held}
    for item in waiting:
        if entry := by_paths.get(identifier.of(item.kind, item.fields, None).questions[0]):
            migration.adopt(contents, item, entry.held or Held(), entry.files)


def _append(contents: Contents, entry: Entry, split: Standing) -> Item:
    head, number = contents.head, len(contents.items) + 1
    item = Item(
        number=number,
        id=entry.id or f"item-{seeds.derived(head.releases[0].seed, 'id', number)[:12]}",
        split=split,
        canary=canary(head.public_stem if split == "public" else head.private_stem, seeds.fresh()),
        fields=entry.fields,
        kind=entry.kind,
        identity=entry.identity,
    )
    if entry.held:
        migration.adopt(contents, item, entry.held, entry.files)
    contents.items.append(item)
    return item


def _differs(contents: Contents, item: Item, entry: Entry) -> bool:
    stored = Inliner(contents.files).whole(item.fields, item.held)
    return stored != Inliner(entry.files).whole(entry.fields, entry.held)


def _replace(contents: Contents, corrections: Sequence[tuple[Item, Item]]) -> None:
    """Each correction takes its item's standing in a new release. Old releases stay the same."""
    members = {item.number for item in contents.members(contents.latest)}
    successors = {old.number: new.number for old, new in corrections if old.number in members}
    for old, new in corrections:
        new.reason, old.reason = old.reason, "corrected"
        if old.split != "public":
            old.split = "retired"
    if successors:
        release = contents.begin_release()
        release.removed, release.added = list(successors), list(successors.values())
        release.anchors = [successors.get(number, number) for number in release.anchors]


class _Index:
    def __init__(self, contents: Contents) -> None:
        self._twins = Twins(contents)
        self._ids = {item.id: item for item in contents.items}
        self.places: dict[int, str] = {}
        """Where each item that is being added came from, by its number."""

    def add(self, item: Item, identity: Identity, place: str) -> None:
        self._twins.add(item, identity)
        self._ids[item.id] = item
        self.places[item.number] = place

    def twin_of(
        self, entry: Entry, identity: Identity, split: Given, *, correct: bool
    ) -> Item | None:
        """Returns the item that has the entry's question. Raises where the two are at odds."""
        twins = [x for x in self._twins.asking(identity) if x.reason != "corrected"]
        if not twins:
            return None
        alike = [x for x in twins if (x.split == "public") == (split == "public")]
        if not alike:
            raise InputError(
                f"{entry.place} is the same as {self._name(twins[0])}, which is {twins[0].split}. "
                "An item cannot be both public and private."
            )
        for twin in alike:
            if self._twins.identities[twin.number].answer == identity.answer:
                return twin
        twin = next((x for x in alike if x.split != "retired"), alike[-1])
        if twin.number in self.places:
            raise InputError(
                f"{entry.place} has the question of {self._name(twin)}, and another answer. Keep "
                "one, list both answers in one row, or put what tells them apart in the question."
            )
        if not correct:
            what = "id" if entry.id == twin.id else "question"
            raise InputError(
                f"{entry.place} has the {what} of {self._name(twin)}, and another answer. "
                "If the new answer is the right one, give --correct."
            )
        return twin

    def require_free_id(self, entry: Entry, replaced: Item | None) -> None:
        namesake = self._ids.get(entry.id or "")
        if namesake and not (replaced and replaced.id == entry.id):
            raise InputError(
                f"{entry.place} has the id of {self._name(namesake)}, and differs from it. "
                "Items never change, so give it another id."
            )

    def _name(self, item: Item) -> str:
        return self.places.get(item.number) or f"the vault's item {item.number}"
