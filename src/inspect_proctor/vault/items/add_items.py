"""Adds items, generators and readers to a vault's contents, in memory.

`storage/edit.py` calls these functions, and saves the result.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.leaks.vault_labels import make_canary
from inspect_proctor.vault.generators import seeds
from inspect_proctor.vault.items.duplicates import DuplicateIndex, Identifier
from inspect_proctor.vault.items.read_items import Entry, split_named
from inspect_proctor.vault.named_files.inline_files import FileInliner
from inspect_proctor.vault.storage import migration
from inspect_proctor.vault.storage.contents import (
    Contents,
    Identity,
    Item,
    ItemSplit,
    NewSplit,
    Recipe,
)

_OTHER_SPLITS = ("train", "test", "dev", "development", "val", "valid", "validation", "eval")
"""These say nothing of what may be published. Any other word may be a slip for one that does."""


class AddResult(NamedTuple):
    """Says what one call of `add` did."""

    splits: Counter[str]
    """This counts the new items in each split."""
    known: int
    """This many entries were there already, or came twice."""
    unanswered: int
    """This many new samples have no target."""
    release: int
    corrected: int = 0
    files: int = 0
    """The vault took in this many files that it did not hold before."""


class _Correction(NamedTuple):
    old: Item
    new: Item


def add(
    contents: Contents,
    entries: Sequence[Entry],
    split: NewSplit | None,
    used_releases: set[int],
    *,
    correct: bool = False,
) -> AddResult:
    """Adds the entries that the vault does not have yet, so adding one again changes nothing.

    With `correct`, an entry takes the place of the item that has its question, if the two differ.
    """
    files_before = len(contents.files)
    _give_files_to_old_items(contents, entries)
    duplicates = DuplicateIndex(contents, entries)
    conflicts = _ConflictChecker(contents, duplicates)
    new_items: list[Item] = []
    corrections: list[_Correction] = []
    for entry, identity in zip(entries, duplicates.entry_identities, strict=True):
        entry_split = _split_for(entry, split)
        entry = _with_other_split_as_metadata(entry)
        duplicate = conflicts.duplicate_of(entry, identity, entry_split, correct=correct)
        if duplicate is None:
            conflicts.require_free_id(entry, None)
            item = _append(contents, entry, entry_split)
            new_items.append(item)
        elif correct and not conflicts.is_new(duplicate) and _differs(contents, duplicate, entry):
            conflicts.require_free_id(entry, duplicate)
            item = _append(contents, entry._replace(id=entry.id or duplicate.id), duplicate.split)
            corrections.append(_Correction(duplicate, item))
        else:
            continue
        conflicts.add(item, identity, entry.place)
    if corrections:
        _apply_corrections(contents, corrections)
    released = [item.number for item in new_items if item.split != "reserve"]
    if released:
        contents.release_to_change(used_releases).added += released
    unanswered = [item for item in new_items if item.kind == "sample" and not item.fields["target"]]
    return AddResult(
        splits=Counter[str](item.split for item in new_items),
        known=len(entries) - len(new_items) - len(corrections),
        unanswered=len(unanswered),
        release=contents.latest.number,
        corrected=len(corrections),
        files=len(contents.files) - files_before,
    )


def without_duplicates(contents: Contents, entries: Sequence[Entry]) -> list[Entry]:
    """Returns the entries whose question is new. A generator may repeat itself, or any split."""
    duplicates = DuplicateIndex(contents, entries)
    asked: set[str] = set()
    for identity in duplicates.identities.values():
        asked.update(identity.questions)
    distinct = []
    for entry, identity in zip(entries, duplicates.entry_identities, strict=True):
        if asked.isdisjoint(identity.questions):
            distinct.append(entry)
        asked.update(identity.questions)
    return distinct


def set_generator(
    contents: Contents, name: str, recipe: Recipe | None, used_releases: set[int]
) -> None:
    """Adds or replaces the generator with this name. A `recipe` of None removes it."""
    generators = {generator.name: generator for generator in contents.latest.generators}
    if recipe is None:
        if name not in generators:
            advice = suggestion(name, generators) if generators else "It has none."
            raise InputError(f'The vault has no generator "{name}". {advice}')
        del generators[name]
    elif generators.get(name) == recipe:
        return
    else:
        generators[name] = recipe
    contents.release_to_change(used_releases).generators = list(generators.values())


def add_readers(contents: Contents, public_keys: Sequence[str]) -> None:
    contents.head.recipients = list(dict.fromkeys([*contents.head.recipients, *public_keys]))


def remove_readers(contents: Contents, public_keys: Sequence[str]) -> None:
    head = contents.head
    if set(public_keys) - set(head.recipients):
        raise InputError("That key is not a recipient. `proctor vault status` lists them.")
    head.recipients = [reader for reader in head.recipients if reader not in public_keys]
    # Whoever leaves may have kept the seed, and with it every later run's items.
    contents.begin_release().seed = seeds.new_seed()


def _split_for(entry: Entry, flag: NewSplit | None) -> NewSplit:
    """Returns the split that the entry's column or `--split` names, or else the holdout."""
    in_column = split_named(entry.split)
    if in_column and flag and in_column != flag:
        raise InputError(f"{entry.place}: its split is {in_column}, and --split says {flag}.")
    split = in_column or flag
    if split is None and entry.split and entry.split.casefold() not in _OTHER_SPLITS:
        raise InputError(
            f"{entry.place}: its split is not public, holdout or reserve. "
            "Give --split, and the column is kept as metadata."
        )
    return split or "holdout"


def _with_other_split_as_metadata(entry: Entry) -> Entry:
    """Keeps a split that is none of a vault's, such as "test", in the entry's metadata."""
    if not entry.split or split_named(entry.split):
        return entry
    metadata = {"split": entry.split, **entry.fields.get("metadata", {})}
    return entry._replace(fields=entry.fields | {"metadata": metadata})


def _give_files_to_old_items(contents: Contents, entries: Sequence[Entry]) -> None:
    """Gives an item of format 1 the files of an entry that names the same paths."""
    entries_with_files = [entry for entry in entries if entry.stored_files]
    if not entries_with_files:
        return
    old_items = list(filter(migration.awaits_files, contents.items))
    if not old_items:
        return
    identifier = Identifier({})

    def question_by_paths(item: Item | Entry) -> str:
        return identifier.identify(item.kind, item.fields, None).questions[0]

    entries_by_question = {question_by_paths(entry): entry for entry in entries_with_files}
    for item in old_items:
        entry = entries_by_question.get(question_by_paths(item))
        if entry and entry.stored_files:
            contents.attach_files(item, entry.stored_files, entry.files)


def _append(contents: Contents, entry: Entry, split: ItemSplit) -> Item:
    head = contents.head
    number = len(contents.items) + 1
    stem = head.public_stem if split == "public" else head.private_stem
    item = Item(
        number=number,
        id=entry.id or f"item-{seeds.derive(head.releases[0].seed, 'id', number)[:12]}",
        split=split,
        canary=make_canary(stem, seeds.new_seed()),
        fields=entry.fields,
        kind=entry.kind,
        identity=entry.identity,
    )
    if entry.stored_files:
        contents.attach_files(item, entry.stored_files, entry.files)
    contents.items.append(item)
    return item


def _differs(contents: Contents, item: Item, entry: Entry) -> bool:
    stored = FileInliner(contents.files).inlined(item.fields, item.stored_files)
    return stored != FileInliner(entry.files).inlined(entry.fields, entry.stored_files)


def _apply_corrections(contents: Contents, corrections: Sequence[_Correction]) -> None:
    """Puts each new item in its old one's place in a new release. Old releases stay the same."""
    members = {item.number for item in contents.members(contents.latest)}
    successors = {old.number: new.number for old, new in corrections if old.number in members}
    for old, new in corrections:
        new.reason = old.reason
        old.reason = "corrected"
        if old.split != "public":
            old.split = "retired"
    if successors:
        release = contents.begin_release()
        release.removed = list(successors)
        release.added = list(successors.values())
        release.anchors = [successors.get(number, number) for number in release.anchors]


class _ConflictChecker:
    """Compares each entry with the vault's items, and with the entries that came before it."""

    def __init__(self, contents: Contents, duplicates: DuplicateIndex) -> None:
        self._duplicates = duplicates
        self._items_by_id = {item.id: item for item in contents.items}
        self._places: dict[int, str] = {}
        """Maps the number of each item that is being added to its place in the user's file."""

    def add(self, item: Item, identity: Identity, place: str) -> None:
        self._duplicates.add(item, identity)
        self._items_by_id[item.id] = item
        self._places[item.number] = place

    def is_new(self, item: Item) -> bool:
        return item.number in self._places

    def duplicate_of(
        self, entry: Entry, identity: Identity, split: NewSplit, *, correct: bool
    ) -> Item | None:
        """Returns the item that has the entry's question. Raises if the two are at odds."""
        asking = self._duplicates.items_asking(identity)
        current = [item for item in asking if item.reason != "corrected"]
        if not current:
            return None
        same_privacy = [item for item in current if (item.split == "public") == (split == "public")]
        if not same_privacy:
            raise InputError(
                f"{entry.place} is the same as {self._name(current[0])}, which is "
                f"{current[0].split}. An item cannot be both public and private."
            )
        for item in same_privacy:
            if self._duplicates.identities[item.number].answer == identity.answer:
                return item
        item = next((item for item in same_privacy if item.split != "retired"), same_privacy[-1])
        if self.is_new(item):
            raise InputError(
                f"{entry.place} has the question of {self._name(item)}, and another answer. Keep "
                "one, list both answers in one row, or put what tells them apart in the question."
            )
        if not correct:
            shared = "id" if entry.id == item.id else "question"
            raise InputError(
                f"{entry.place} has the {shared} of {self._name(item)}, and another answer. "
                "If the new answer is the right one, give --correct."
            )
        return item

    def require_free_id(self, entry: Entry, replaced: Item | None) -> None:
        """Raises `InputError` if an item has the entry's id, unless the entry replaces it."""
        if replaced and replaced.id == entry.id:
            return
        holder = self._items_by_id.get(entry.id or "")
        if holder:
            raise InputError(
                f"{entry.place} has the id of {self._name(holder)}, and differs from it. "
                "Items never change, so give it another id."
            )

    def _name(self, item: Item) -> str:
        return self._places.get(item.number) or f"the vault's item {item.number}"
