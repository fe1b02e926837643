"""A vault on disk. All of it but the records of use is one file, so every change is one rename."""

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
from inspect_proctor.files.locks import lock_folder
from inspect_proctor.files.read import read_bytes
from inspect_proctor.leaks.vault_labels import STEM, VAULT_FILE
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

_MAX_ENCRYPTED = MAX_BYTES + 2**24
_BESIDES = {
    ".gitattributes": "*.age binary\n",
    ".gitignore": f"*{write.DRAFT}\n",
}


@dataclass
class Vault:
    folder: Path
    key: Key
    contents: Contents = field(repr=False)

    @property
    def file(self) -> Path:
        return self.folder / VAULT_FILE


def create(folder: Path, key_file: Path | None, recipients: Sequence[str]) -> Vault:
    others = [each for given in recipients for each in keys.recipients_in(given)]
    id = secrets.token_hex(8)
    file = keys.named_file(key_file)
    key = keys.chosen(key_file) if file is None or os.path.exists(file) else None
    file = file or keys.keys_folder() / f"{id}.key"
    if key:
        keys.refuse_misplaced(key, folder)
    else:
        keys.refuse_inside(file, folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write.failure(folder, error) from error
    with _locked(folder):
        _require_empty(folder)
        key = key or keys.create(file)
        head = Head(
            format=FORMAT,
            id=id,
            recipients=list(dict.fromkeys([*key.recipients, *others])),
            uses_key=str(pyrage.x25519.Identity.generate()),
            public_stem=secrets.token_hex(STEM // 2),
            private_stem=secrets.token_hex(STEM // 2),
            releases=[Release(number=1, made=now(), seed=seeds.fresh())],
        )
        vault = Vault(folder, key, Contents(head, []))
        require_reader(vault)
        for name, text in _BESIDES.items():
            if not (folder / name).exists():
                write.replace(folder / name, text.encode())
        _save(vault, encode(vault.contents))
    return vault


def open_vault(folder: Path, key_file: Path | None, *, wherever: bool = False) -> Vault:
    """Needs no lock. With `wherever`, a key in the wrong place is the caller's to report."""
    folder = folder_of(folder)
    key, plain = _decrypted(folder, key_file)
    if not wherever:
        keys.refuse_misplaced(key, folder)
    return Vault(folder, key, decode(plain, str(folder / VAULT_FILE)))


def _decrypted(folder: Path, key_file: Path | None) -> tuple[Key, bytes]:
    file, tried = folder / VAULT_FILE, []
    data = read_bytes(file, _MAX_ENCRYPTED)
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
    advice = f"Name its key with --key or {keys.VARIABLE}, or put it in {keys.keys_folder()}."
    if not tried:
        raise InputError(f"There is no key for {folder}. {advice}")
    which = f"The key in {tried[0]} does not" if len(tried) == 1 else "None of your keys can"
    raise InputError(f"{which} open {folder}: wrong key, or a damaged header. {advice}")


@contextmanager
def changing(folder: Path, key_file: Path | None) -> Iterator[Vault]:
    """One writer at a time. The vault is saved if the block ends well, and is else untouched."""
    with _locked(folder := folder_of(folder)):
        vault = open_vault(folder, key_file)
        before = encode(vault.contents)
        for left in folder.glob(f".*{write.DRAFT}"):  # By a writer that was killed.
            left.unlink()
        yield vault
        # Encryption is random, so saving the same contents would look like a change to git.
        if (after := encode(vault.contents)) != before:
            _save(vault, after)


def is_vault(path: Path) -> bool:
    return os.path.isfile(path / VAULT_FILE) or (path.name == VAULT_FILE and path.is_file())


def folder_of(path: Path) -> Path:
    if not is_vault(path):
        what = " is not a vault" if os.path.exists(path) else ": No such file or directory"
        raise InputError(f"{path}{what}. `proctor vault init` makes one.")
    return path if path.is_dir() else path.parent


def require_reader(vault: Vault) -> None:
    """Whoever writes a vault must be able to open it afterwards."""
    recipients = vault.contents.head.recipients
    try:
        pyrage.decrypt(encrypt(b"", recipients), vault.key.identities)
    except (pyrage.DecryptError, pyrage.EncryptError):
        raise InputError(
            f"The key in {vault.key.name} could then not open the vault. "
            "Its public key has to be one of the recipients."
        ) from None


def encrypt(plain: bytes, recipients: Iterable[str]) -> bytes:
    data: bytes = pyrage.encrypt(plain, [keys.recipient(each) for each in recipients])
    return data


def _save(vault: Vault, plain: bytes) -> None:
    if len(plain) > MAX_BYTES:
        raise InputError(f"{vault.folder} would be over the limit of 1GiB. Nothing was changed.")
    for secret in map(str.encode, vault.key.secrets):
        if any(secret in data for data in vault.contents.files.values()):
            raise InputError(
                "A file that an item names holds the vault's key, which a run or an export would "
                "give away. Nothing was changed."
            )
    write.replace(vault.file, encrypt(plain, vault.contents.head.recipients))


def _require_empty(folder: Path) -> None:
    if is_vault(folder):
        raise InputError(f"{folder} is a vault already.")
    for entry in folder.iterdir():
        if entry.name not in (*_BESIDES, ".git") and entry.suffix != write.DRAFT:
            raise InputError(f"{folder} holds {entry.name}. Choose an empty or new folder.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        fd = lock_folder(folder, wait=False)
    except BlockingIOError:
        print("Waiting for another writer of the vault.", file=sys.stderr)
        fd = lock_folder(folder, wait=True)
    except OSError as error:
        raise InputError(f"{describe(error)}.") from error
    try:
        yield
    finally:
        os.close(fd)
