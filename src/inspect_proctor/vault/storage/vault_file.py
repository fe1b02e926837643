"""Creates, opens and saves a vault's encrypted file.

All of a vault but its records of use is in that one file, so every change is one rename.
"""

import os
import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyrage

from inspect_proctor.errors import InputError, describe
from inspect_proctor.files import write
from inspect_proctor.files.destinations import keys_folder
from inspect_proctor.files.locks import lock_folder
from inspect_proctor.files.read import read_bytes
from inspect_proctor.leaks.vault_labels import CANARY_STEM_DIGITS, VAULT_FILE
from inspect_proctor.vault.generators import seeds
from inspect_proctor.vault.storage import keys
from inspect_proctor.vault.storage.contents import (
    FORMAT,
    Contents,
    Head,
    Release,
    decode,
    encode,
    now,
)
from inspect_proctor.vault.storage.keys import Key

MAX_BYTES = 2**30

_MAX_ENCRYPTED_BYTES = MAX_BYTES + 2**24
_GIT_FILES = {
    ".gitattributes": "*.age binary\n",
    ".gitignore": f"*{write.DRAFT_SUFFIX}\n",
}


@dataclass
class Vault:
    """Holds an open vault: where it lies, the key that opened it, and its contents."""

    folder: Path
    key: Key
    contents: Contents = field(repr=False)

    @property
    def file(self) -> Path:
        return self.folder / VAULT_FILE


def create(folder: Path, key_file: Path | None, recipients: Sequence[str]) -> Vault:
    """Makes an empty vault, and a key for it unless the user has named one that exists."""
    other_readers = [reader for given in recipients for reader in keys.recipients_in(given)]
    vault_id = secrets.token_hex(8)
    named_file = keys.named_file(key_file)
    key = None
    if named_file is None or os.path.exists(named_file):
        key = keys.named_key(key_file)
    new_key_file = named_file or keys_folder() / f"{vault_id}.key"
    if key:
        keys.refuse_misplaced(key, folder)
    else:
        keys.refuse_inside(new_key_file, folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write.failure(folder, error) from error
    with _locked(folder):
        _require_empty(folder)
        key = key or keys.create(new_key_file)
        vault = Vault(folder, key, _empty_contents(vault_id, [*key.recipients, *other_readers]))
        require_reader(vault)
        for name, text in _GIT_FILES.items():
            if not (folder / name).exists():
                write.replace(folder / name, text.encode())
        _save(vault, encode(vault.contents))
    return vault


def _empty_contents(vault_id: str, readers: list[str]) -> Contents:
    head = Head(
        format=FORMAT,
        id=vault_id,
        recipients=list(dict.fromkeys(readers)),
        uses_key=str(pyrage.x25519.Identity.generate()),
        public_stem=secrets.token_hex(CANARY_STEM_DIGITS // 2),
        private_stem=secrets.token_hex(CANARY_STEM_DIGITS // 2),
        releases=[Release(number=1, made=now(), seed=seeds.new_seed())],
    )
    return Contents(head, [])


def open_vault(folder: Path, key_file: Path | None, *, wherever: bool = False) -> Vault:
    """Decrypts a vault for reading, which needs no lock.

    With `wherever`, a key that would be published is not refused, and the caller has to report it.
    """
    folder = folder_of(folder)
    key, plaintext = _decrypt(folder, key_file)
    if not wherever:
        keys.refuse_misplaced(key, folder)
    return Vault(folder, key, decode(plaintext, str(folder / VAULT_FILE)))


def _decrypt(folder: Path, key_file: Path | None) -> tuple[Key, bytes]:
    """Returns the first of the user's keys that opens the vault, and the plaintext."""
    file = folder / VAULT_FILE
    tried = []
    data = read_bytes(file, _MAX_ENCRYPTED_BYTES)
    for key in keys.candidates(key_file):
        tried.append(key.name)
        try:
            return key, pyrage.decrypt(data, key.identities)
        except pyrage.DecryptError as error:
            if "No matching keys" in str(error):
                continue
            raise InputError(
                f"{file} is damaged or cut off. Restore it from git or a backup. "
                "Nothing was changed."
            ) from None
    advice = f"Name its key with --key or {keys.KEY_VARIABLE}, or put it in {keys_folder()}."
    if not tried:
        raise InputError(f"There is no key for {folder}. {advice}")
    which = f"The key in {tried[0]} does not" if len(tried) == 1 else "None of your keys can"
    raise InputError(f"{which} open {folder}: wrong key, or a damaged header. {advice}")


@contextmanager
def open_for_change(folder: Path, key_file: Path | None) -> Iterator[Vault]:
    """Opens a vault for one writer at a time, and saves it only if the block ends well."""
    folder = folder_of(folder)
    with _locked(folder):
        vault = open_vault(folder, key_file)
        before = encode(vault.contents)
        for draft in folder.glob(f".*{write.DRAFT_SUFFIX}"):  # A writer that was killed left it.
            draft.unlink()
        yield vault
        after = encode(vault.contents)
        # Encryption is random, so saving the same contents would look like a change to git.
        if after != before:
            _save(vault, after)


def is_vault(path: Path) -> bool:
    """Returns whether the path is a vault's folder, or the encrypted file in it."""
    return os.path.isfile(path / VAULT_FILE) or (path.name == VAULT_FILE and path.is_file())


def folder_of(path: Path) -> Path:
    """Returns the folder of the vault that a path names. Raises `InputError` for any other."""
    if not is_vault(path):
        what = " is not a vault" if os.path.exists(path) else ": No such file or directory"
        raise InputError(f"{path}{what}. `proctor vault init` makes one.")
    return path if path.is_dir() else path.parent


def require_reader(vault: Vault) -> None:
    """Raises `InputError` if whoever writes the vault could not open it afterwards."""
    recipients = vault.contents.head.recipients
    try:
        pyrage.decrypt(encrypt(b"", recipients), vault.key.identities)
    except (pyrage.DecryptError, pyrage.EncryptError):
        raise InputError(
            f"The key in {vault.key.name} could then not open the vault. "
            "Its public key has to be one of the recipients."
        ) from None


def encrypt(plaintext: bytes, recipients: Iterable[str]) -> bytes:
    data: bytes = pyrage.encrypt(plaintext, list(map(keys.parse_recipient, recipients)))
    return data


def _save(vault: Vault, plaintext: bytes) -> None:
    if len(plaintext) > MAX_BYTES:
        raise InputError(f"{vault.folder} would be over the limit of 1GiB. Nothing was changed.")
    for secret in map(str.encode, vault.key.secrets):
        if any(secret in data for data in vault.contents.files.values()):
            raise InputError(
                "A file that an item names holds the vault's key, which a run or an export would "
                "give away. Nothing was changed."
            )
    write.replace(vault.file, encrypt(plaintext, vault.contents.head.recipients))


def _require_empty(folder: Path) -> None:
    if is_vault(folder):
        raise InputError(f"{folder} is a vault already.")
    for entry in folder.iterdir():
        if entry.name not in (*_GIT_FILES, ".git") and not write.is_draft(entry):
            raise InputError(f"{folder} holds {entry.name}. Choose an empty or new folder.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        descriptor = lock_folder(folder, wait=False)
    except BlockingIOError:
        print("Waiting for another writer of the vault.", file=sys.stderr)
        descriptor = lock_folder(folder, wait=True)
    except OSError as error:
        raise InputError(f"{describe(error)}.") from error
    try:
        yield
    finally:
        os.close(descriptor)
