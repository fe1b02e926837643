"""Gathers what `check` looks for: the private items with their files, and the generators."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from inspect_proctor.errors import InputError
from inspect_proctor.text import extract
from inspect_proctor.vault.generators import make_items, stored_generators
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage import migration
from inspect_proctor.vault.storage.contents import Fields, HeldFiles, Item, add_file
from inspect_proctor.vault.storage.vault_file import Vault

GENERATOR_NUMBER = 0
"""A generator's code is looked for like an item with this number, which no real item has."""
_MIN_TEXT_OF_BINARY_CHARACTERS = 16


class PrivateTexts:
    """Holds a vault's items and generators as text, and knows whole copies of their files."""

    def __init__(self, vault: Vault, folders: Sequence[Path]) -> None:
        """`folders` are where to look for the files that a vault of format 1 only names."""
        self.items: list[Item] = []
        """Each of these has the text of its files in place of their paths."""
        self.items_without_files: list[int] = []
        """The files of these private items are neither in the vault nor in the folders."""
        self._files = dict(vault.contents.files)
        self._readers = [FileReader([folder]) for folder in folders]
        self._texts: dict[str, str] = {}
        self._owners_by_copy: dict[bytes, set[int]] = defaultdict(set)
        owners: dict[str, set[int]] = defaultdict(set)
        public: set[str] = set()
        for item in [*vault.contents.items, *_generators_as_items(vault)]:
            if item.kind == "case" or not references.has_references(item.fields):
                self.items.append(item)
                continue
            digests = self._digests_of(item)
            if item.split == "public":
                public.update(digests)
            else:
                for digest in digests:
                    owners[digest].add(item.number)
            self.items.append(replace(item, fields=self._fields_as_text(item, digests)))
        self._index_copies(owners, public)

    def copied_in(self, data: bytes) -> set[int]:
        """Returns the numbers of the items that have this whole file, however short it is."""
        if not self._owners_by_copy:
            return set()
        return self._owners_by_copy.get(_copy_key(data), set())

    def _index_copies(self, owners: dict[str, set[int]], public: set[str]) -> None:
        for digest, numbers in owners.items():
            self._owners_by_copy[_copy_key(self._files[digest])].update(numbers)
        # What a public item holds too is no secret, and neither is an empty file.
        for data in (b"", *(self._files[digest] for digest in public)):
            self._owners_by_copy.pop(_copy_key(data), None)
        # Of a binary file in an archive, a search is shown only the text.
        for digest, numbers in owners.items():
            data = self._files[digest]
            if extract.is_binary(data) and self.copied_in(data):
                text = data.replace(b"\0", b"").decode("ascii", "ignore")
                if len(text.strip()) >= _MIN_TEXT_OF_BINARY_CHARACTERS:
                    self._owners_by_copy[_copy_key(text.encode())].update(numbers)

    def _digests_of(self, item: Item) -> list[str]:
        """Returns the digests of the item's files, whether it names them or holds their content."""
        found = [item.stored_files] if item.stored_files else self._find_outside_vault(item)
        digests = {digest for held in found for digest in held.digests}
        for reference in references.references_in(item.fields):
            is_found_path = any(reference.value in held.paths for held in found)
            is_missing_path = not found and references.reads_as_path(reference)
            if not is_found_path and not is_missing_path:
                digests.add(add_file(self._files, references.stored_bytes_of(reference.value)))
        return sorted(digests)

    def _find_outside_vault(self, item: Item) -> list[HeldFiles]:
        """Returns an old item's files from each folder that has them all."""
        found = []
        for reader in self._readers:
            try:
                held = migration.read_files_of(item, reader)
            except InputError:
                continue
            found.append(held)
            self._files.update((digest, reader.files[digest]) for digest in held.digests)
        if not found and item.split != "public":
            self.items_without_files.append(item.number)
        return found

    def _fields_as_text(self, item: Item, digests: Sequence[str]) -> Fields:
        """Returns the item's fields, with its set-up, sandbox and media all among its files."""
        fields = dict(item.fields)
        fields.pop("setup", None)
        fields.pop("sandbox", None)
        if isinstance(fields["input"], list):
            fields["input"] = [_without_media(message) for message in fields["input"]]
        return fields | {"files": [self._text(digest) for digest in digests]}

    def _text(self, digest: str) -> str:
        if digest not in self._texts:
            data = self._files[digest]
            self._texts[digest] = "" if extract.is_binary(data) else data.decode(errors="replace")
        return self._texts[digest]


def _generators_as_items(vault: Vault) -> Iterator[Item]:
    contents = vault.contents
    stored_generators.take_in_old_code(contents, vault.folder)
    for recipe in contents.recipes():
        file = make_items.file_of(recipe, vault.folder)
        code = stored_generators.code_of(contents, recipe)
        if file and code:
            fields = {"input": "", "setup": code[file.name]}
            yield Item(GENERATOR_NUMBER, "", "holdout", "", fields, stored_files=HeldFiles())


def _without_media(message: Fields) -> Fields:
    parts = [part for part in references.parts_of(message) if not references.is_media(part)]
    return message | {"content": parts}


def _copy_key(data: bytes) -> bytes:
    """Returns a digest that ignores the ends of lines and of the file, which editors change."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n").strip()).digest()
