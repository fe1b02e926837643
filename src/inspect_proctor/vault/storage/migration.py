"""Takes in the files and generators that a vault of format 1 names only by their paths.

Inspect looked for such a file in the folder where the run was begun, and for a sandbox's config
beside the task first. An item keeps its fields, so nothing that refers to it changes.
"""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.vault.generators import make_items
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage import vault_file
from inspect_proctor.vault.storage.contents import Contents, Files, Held, Item
from inspect_proctor.vault.storage.vault_file import Vault

_ADVICE = (
    "The vault was stored with only the path. Put the file back and run again, or repeat the "
    "`proctor vault add` that brought the item, and the vault takes it in. If the file is lost, "
    "retire the item: proctor vault rotate DIR --leaked '#{number}'"
)


def is_waiting(item: Item) -> bool:
    """Whether its values have yet to be told apart into paths and content."""
    return item.kind == "sample" and item.held is None and references.has_references(item.fields)


def held_for(item: Item, reader: FileReader) -> Held:
    try:
        return reader.held(item.fields) or Held()
    except InputError as error:
        advice = _ADVICE.format(number=item.number)
        raise InputError(f"The vault's item {item.number}: {error} {advice}") from None


def adopt(contents: Contents, item: Item, held: Held, files: Files) -> None:
    item.held = held
    contents.files.update((digest, files[digest]) for digest in sorted(held.digests))


def take_in_what_is_here(vault: Vault) -> None:
    """Serves a command that changes the vault. What it cannot find is left for later."""
    make_items.take_in_code(vault.contents, vault.folder)
    # Far from the vault, a file of the same name is likely to be a stranger's.
    if vault.folder.resolve().is_relative_to(Path.cwd()):
        _take_in_found(vault.contents, FileReader([Path.cwd(), vault.folder.absolute().parent]))


def take_in_for_run(vault: Vault, items: Iterable[Item], reader: FileReader) -> None:
    """Makes the items whole or refuses, and saves what it found unless the vault is read-only."""
    waiting = list(filter(is_waiting, items))
    for item in waiting:
        adopt(vault.contents, item, held_for(item, reader), reader.files)
    has_new_code = make_items.take_in_code(vault.contents, vault.folder)
    if not (reader.taken or has_new_code):
        return
    if _is_read_only(vault.folder) or _is_read_only(vault.file):
        return
    with vault_file.changing(vault.folder, vault.key.file) as saved:
        make_items.take_in_code(saved.contents, saved.folder)
        _take_in_found(saved.contents, reader)
    logging.getLogger(__name__).warning(
        f"{vault.folder} now holds the files that it named by path. Commit it. The originals are "
        "still in the clear, and `proctor vault check` finds them."
    )


def _is_read_only(path: Path) -> bool:
    """Root may write anything, and should still respect a vault that was marked read-only."""
    return not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def _take_in_found(contents: Contents, reader: FileReader) -> None:
    for item in filter(is_waiting, contents.items):
        with suppress(InputError):  # A run of the item refuses, and says why.
            held = held_for(item, reader)
            # A word that names no file here may name one in the right folder, so that stays open.
            if held.paths or held.sandbox:
                adopt(contents, item, held, reader.files)
