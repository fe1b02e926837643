"""Each change to a vault on disk: locked, made in memory, and saved whole or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.vault.generators import make_items, seeds
from inspect_proctor.vault.items import add_items, rotation
from inspect_proctor.vault.items.add_items import Added
from inspect_proctor.vault.items.read_items import Entry
from inspect_proctor.vault.storage import keys, migration, vault_file
from inspect_proctor.vault.storage.contents import Contents, Given, Head, Recipe
from inspect_proctor.vault.storage.usage_log import usage_of
from inspect_proctor.vault.storage.vault_file import Vault


class Editor(NamedTuple):
    folder: Path
    key: Path | None
    identify_cases: Callable[[Contents], None] | None = None
    """Gives the fork cases of format 1 their identity, for a change that compares items."""

    def add(self, entries: Sequence[Entry], split: Given | None, *, correct: bool = False) -> Added:
        with self._changing() as vault:
            used = usage_of(vault).releases
            return add_items.add(vault.contents, entries, split, used, correct=correct)

    def add_generated(self, recipe: Recipe, split: Given) -> Added:
        """Makes the items once, and stores them."""
        with self._changing() as vault:
            made = make_items.make(recipe, seeds.fresh(), vault.folder).entries
            made = make_items.with_files(made, recipe, vault.folder)
            fresh = add_items.without_twins(vault.contents, made)
            added = add_items.add(vault.contents, fresh, split, usage_of(vault).releases)
        return added._replace(known=len(made) - added.splits.total(), unanswered=0)

    def set_generator(self, recipe: Recipe, *, remove: bool) -> int:
        """Returns the release from which that holds."""
        with self._changing() as vault:
            kept = None if remove else make_items.tried(recipe, vault.folder, vault.contents)
            add_items.set_generator(vault.contents, recipe.name, kept, usage_of(vault).releases)
            return vault.contents.latest.number

    def rotate(self, plan: rotation.Plan) -> rotation.Rotated:
        with self._changing() as vault:
            return rotation.rotate(vault.contents, usage_of(vault), plan)

    def share(self, recipient: str, *, remove: bool) -> Head:
        """`recipient` is a public key, or a file of them."""
        named = keys.recipients_in(recipient)
        with self._changing() as vault:
            add_items.set_readers(vault.contents, *(([], named) if remove else (named, [])))
            vault_file.require_reader(vault)
            return vault.contents.head

    @contextmanager
    def _changing(self) -> Iterator[Vault]:
        with vault_file.changing(self.folder, self.key) as vault:
            migration.take_in_what_is_here(vault)
            if self.identify_cases:
                self.identify_cases(vault.contents)
            yield vault
