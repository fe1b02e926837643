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
from inspect_proctor.vault.generators import stored_generators
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage import vault_file
from inspect_proctor.vault.storage.contents import Contents, HeldFiles, Item
from inspect_proctor.vault.storage.vault_file import Vault

_MISSING_FILE_ADVICE = (
    "The vault was stored with only the path. Put the file back and run again, or repeat the "
    "`proctor vault add` that brought the item, and the vault takes it in. If the file is lost, "
    "retire the item: proctor vault rotate DIR --leaked '#{number}'"
)


def awaits_files(item: Item) -> bool:
    """Returns whether format 1 stored the item with values that may be the paths of files."""
    return (
        item.kind == "sample"
        and item.stored_files is None
        and references.has_references(item.fields)
    )


def read_files_of(item: Item, reader: FileReader) -> HeldFiles:
    """Reads the files that an item of format 1 names. Raises `InputError` if one is missing."""
    try:
        return reader.read_named_files(item.fields) or HeldFiles()
    except InputError as error:
        advice = _MISSING_FILE_ADVICE.format(number=item.number)
        raise InputError(f"The vault's item {item.number}: {error} {advice}") from None


def take_in_or_refuse(contents: Contents, items: Iterable[Item], reader: FileReader) -> None:
    """Gives these items their files, in memory only. Raises `InputError` if one is missing."""
    for item in filter(awaits_files, items):
        contents.attach_files(item, read_files_of(item, reader), reader.files)


def reader_near(vault: Vault) -> FileReader:
    """Returns the reader for a command that knows no task, beside which files might lie."""
    return FileReader([Path.cwd(), vault.folder.absolute().parent])


def take_in_for_change(vault: Vault) -> None:
    """Takes in what a command that changes the vault can find, and leaves the rest for later."""
    stored_generators.take_in_old_code(vault.contents, vault.folder)
    # Far from the vault, a file of the same name is likely to be a stranger's.
    if vault.folder.resolve().is_relative_to(Path.cwd()):
        _take_in_found(vault.contents, reader_near(vault))


def take_in_for_run(vault: Vault, items: Iterable[Item], reader: FileReader) -> None:
    """Makes the items whole or refuses, and saves what it found unless the vault is read-only."""
    take_in_or_refuse(vault.contents, items, reader)
    has_new_code = stored_generators.take_in_old_code(vault.contents, vault.folder)
    if not (reader.taken or has_new_code):
        return
    if _is_read_only(vault.folder) or _is_read_only(vault.file):
        return
    with vault_file.open_for_change(vault.folder, vault.key.file) as saved:
        stored_generators.take_in_old_code(saved.contents, saved.folder)
        _take_in_found(saved.contents, reader)
    logging.getLogger(__name__).warning(
        f"{vault.folder} now holds the files that it named by path. Commit it. The originals are "
        "still in the clear, and `proctor vault check` finds them."
    )


def _is_read_only(path: Path) -> bool:
    # Root may write anything, and should still respect a vault that was marked read-only.
    return not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def _take_in_found(contents: Contents, reader: FileReader) -> None:
    for item in filter(awaits_files, contents.items):
        with suppress(InputError):  # A run of the item refuses, and says why.
            held = read_files_of(item, reader)
            # A word that names no file here may name one in the right folder, so that stays open.
            if held.paths or held.sandbox:
                contents.attach_files(item, held, reader.files)
