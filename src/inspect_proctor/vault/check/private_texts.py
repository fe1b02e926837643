"""Gathers what `check` looks for: the private items with their files, and the generators."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from inspect_proctor.errors import InputError
from inspect_proctor.text import extract
from inspect_proctor.vault.generators import make_items
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage import migration
from inspect_proctor.vault.storage.contents import Fields, Held, Item
from inspect_proctor.vault.storage.vault_file import Vault

GENERATOR = 0
"""Stands in for an item's number."""


class PrivateTexts:
    def __init__(self, vault: Vault, folders: Sequence[Path]) -> None:
        """`folders` are where to look for the files that a vault of format 1 only names."""
        self.items: list[Item] = []
        """Each with the text of its files in place of their paths."""
        self.unknown: list[int] = []
        """The private items whose files are neither in the vault nor in the folders."""
        self._files = dict(vault.contents.files)
        self._readers = [FileReader([folder]) for folder in folders]
        self._texts: dict[str, str] = {}
        self._owners: dict[str, set[int]] = defaultdict(set)
        public: set[str] = set()
        for item in [*vault.contents.items, *self._generators(vault)]:
            digests = self._digests_of(item)
            if item.split == "public":
                public.update(digests)
            else:
                for digest in digests:
                    self._owners[digest].add(item.number)
            self.items.append(replace(item, fields=self._readable(item, digests)))
        self._copies: dict[bytes, set[int]] = defaultdict(set)
        for digest, numbers in self._owners.items():
            self._copies[_copy_key(self._files[digest])].update(numbers)
        # What a public item holds too is no secret, and neither is an empty file.
        for data in (b"", *(self._files[digest] for digest in public)):
            self._copies.pop(_copy_key(data), None)
        # Of a binary file in an archive, a search is shown only the text.
        for digest in self._owners:
            data = self._files[digest]
            if extract.is_binary(data) and self.copied_in(data):
                text = data.replace(b"\0", b"").decode("ascii", "ignore")
                if len(text.strip()) >= 16:
                    self._copies[_copy_key(text.encode())].update(self._owners[digest])

    def copied_in(self, data: bytes) -> set[int]:
        """Returns the items that have this whole file, however short it is."""
        return self._copies.get(_copy_key(data), set()) if self._copies else set()

    def _generators(self, vault: Vault) -> Iterator[Item]:
        contents = vault.contents
        make_items.take_in_code(contents, vault.folder)
        self._files |= contents.files
        for recipe in (each for release in contents.head.releases for each in release.generators):
            file = make_items.file_of(recipe, vault.folder)
            if file and (code := make_items.code_of(contents, recipe)):
                fields = {"input": "", "setup": code[file.name]}
                yield Item(GENERATOR, "", "holdout", "", fields, held=Held())

    def _digests_of(self, item: Item) -> list[str]:
        if item.kind == "case" or not references.has_references(item.fields):
            return []
        helds = [item.held] if item.held else self._found_outside(item)
        digests = {digest for held in helds for digest in held.digests}
        for reference in references.references_in(item.fields):
            is_path = any(reference.value in held.paths for held in helds)
            if not is_path and (helds or not references.reads_as_path(reference)):
                digests.add(self._keep(reference.value))
        return sorted(digests)

    def _found_outside(self, item: Item) -> list[Held]:
        helds = []
        for reader in self._readers:
            try:
                helds.append(held := migration.held_for(item, reader))
            except InputError:
                continue
            self._files.update((digest, reader.files[digest]) for digest in held.digests)
        if not helds and item.split != "public":
            self.unknown.append(item.number)
        return helds

    def _keep(self, value: str) -> str:
        try:
            data = references.bytes_of(value)
        except ValueError:  # Format 1 took in damaged data URLs.
            data = value.encode()
        digest = hashlib.sha256(data).hexdigest()
        self._files[digest] = data
        return digest

    def _readable(self, item: Item, digests: Sequence[str]) -> Fields:
        if item.kind == "case" or not references.has_references(item.fields):
            return item.fields
        fields = {k: v for k, v in item.fields.items() if k not in ("setup", "sandbox")}
        if isinstance(fields["input"], list):
            fields["input"] = [_without_media(message) for message in fields["input"]]
        return fields | {"files": [self._text(digest) for digest in digests]}

    def _text(self, digest: str) -> str:
        if digest not in self._texts:
            data = self._files[digest]
            self._texts[digest] = "" if extract.is_binary(data) else data.decode(errors="replace")
        return self._texts[digest]


def _without_media(message: Fields) -> Fields:
    parts = [part for part in references.parts_of(message) if not references.is_media(part)]
    return message | {"content": parts}


def _copy_key(data: bytes) -> bytes:
    """Git and editors change the ends of lines and of files."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n").strip()).digest()
