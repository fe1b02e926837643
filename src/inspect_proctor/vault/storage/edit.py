"""Carries out each command that changes a vault on disk.

A change holds the vault's lock, is made in memory, and is saved whole or not at all.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.vault.generators import make_items, seeds, stored_generators
from inspect_proctor.vault.items import add_items, rotation
from inspect_proctor.vault.items.add_items import AddResult
from inspect_proctor.vault.items.read_items import Entry
from inspect_proctor.vault.storage import keys, migration, vault_file
from inspect_proctor.vault.storage.contents import Contents, Head, NewSplit, Recipe
from inspect_proctor.vault.storage.usage_log import read_usage
from inspect_proctor.vault.storage.vault_file import Vault


class VaultEditor(NamedTuple):
    """Changes the vault in one folder. Each method opens it, changes it and saves it."""

    folder: Path
    key: Path | None
    identify_cases: Callable[[Contents], None] | None = None
    """Gives the fork cases of format 1 their identity, for a change that compares items."""

    def add(
        self, entries: Sequence[Entry], split: NewSplit | None, *, correct: bool = False
    ) -> AddResult:
        with self._changing() as vault:
            used_releases = read_usage(vault).releases
            return add_items.add(vault.contents, entries, split, used_releases, correct=correct)

    def add_generated(self, recipe: Recipe, split: NewSplit) -> AddResult:
        """Makes a generator's items once, and stores them."""
        with self._changing() as vault:
            entries = make_items.make(recipe, seeds.new_seed(), vault.folder).entries
            entries = make_items.with_files(entries, recipe, vault.folder)
            distinct = add_items.without_duplicates(vault.contents, entries)
            added = add_items.add(vault.contents, distinct, split, read_usage(vault).releases)
        return added._replace(known=len(entries) - added.splits.total(), unanswered=0)

    def set_generator(self, recipe: Recipe, *, remove: bool) -> int:
        """Adds, updates or removes a generator, and returns the release that first shows that."""
        with self._changing() as vault:
            stored = None
            if not remove:
                stored = stored_generators.check_and_store(recipe, vault.folder, vault.contents)
            add_items.set_generator(vault.contents, recipe.name, stored, read_usage(vault).releases)
            return vault.contents.latest.number

    def rotate(self, plan: rotation.RotationPlan) -> rotation.RotationResult:
        with self._changing() as vault:
            return rotation.rotate(vault.contents, read_usage(vault), plan)

    def share(self, recipient: str, *, remove: bool) -> Head:
        """Adds or removes readers. `recipient` is a public key, or a file of them."""
        public_keys = keys.recipients_in(recipient)
        with self._changing() as vault:
            if remove:
                add_items.remove_readers(vault.contents, public_keys)
            else:
                add_items.add_readers(vault.contents, public_keys)
            vault_file.require_reader(vault)
            return vault.contents.head

    @contextmanager
    def _changing(self) -> Iterator[Vault]:
        with vault_file.open_for_change(self.folder, self.key) as vault:
            migration.take_in_for_change(vault)
            if self.identify_cases:
                self.identify_cases(vault.contents)
            yield vault
