"""Each change to a vault on disk: locked, made in memory, and saved whole or not at all."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.vault import changes, generating, keys, rotation, seeds, store
from inspect_proctor.vault.changes import Added
from inspect_proctor.vault.contents import Given, Head, Recipe
from inspect_proctor.vault.intake import Entry
from inspect_proctor.vault.uses import usage_of


class Editor(NamedTuple):
    folder: Path
    key: Path | None

    def add(self, entries: Sequence[Entry], split: Given | None) -> Added:
        with store.changing(*self) as vault:
            return changes.add(vault.contents, entries, split, usage_of(vault).releases)

    def add_generated(self, recipe: Recipe, split: Given) -> Added:
        """Makes the items once, and stores them."""
        with store.changing(*self) as vault:
            made = generating.make(recipe, seeds.fresh(), vault.folder).entries
            fresh = changes.without_twins(vault.contents, made)
            added = changes.add(vault.contents, fresh, split, usage_of(vault).releases)
        return added._replace(known=len(made) - added.splits.total(), unanswered=0)

    def set_generator(self, recipe: Recipe, *, remove: bool) -> int:
        """Returns the release from which that holds."""
        with store.changing(*self) as vault:
            kept = None if remove else generating.tried(recipe, vault.folder)
            changes.set_generator(vault.contents, recipe.name, kept, usage_of(vault).releases)
            return vault.contents.latest.number

    def rotate(self, plan: rotation.Plan) -> rotation.Rotated:
        with store.changing(*self) as vault:
            return rotation.rotate(vault.contents, usage_of(vault), plan)

    def share(self, recipient: str, *, remove: bool) -> Head:
        """`recipient` is a public key, or a file of them."""
        named = keys.recipients_in(recipient)
        with store.changing(*self) as vault:
            changes.set_readers(vault.contents, *(([], named) if remove else (named, [])))
            store.require_reader(vault)
            return vault.contents.head
