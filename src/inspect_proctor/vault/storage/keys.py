"""Finds and makes the keys of vaults, and refuses one that would be published with its vault."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyrage
from cryptography.exceptions import UnsupportedAlgorithm

from inspect_proctor.errors import InputError
from inspect_proctor.files import write
from inspect_proctor.files.destinations import keys_folder
from inspect_proctor.files.read import read_text
from inspect_proctor.vault.storage.contents import now

KEY_VARIABLE = "PROCTOR_VAULT_KEY"
"""This environment variable holds a key, or the path of a file with one."""
AGE_SECRET_KEY = re.compile(r"AGE-SECRET-KEY-1[0-9A-Z]{58}", re.IGNORECASE)

_MAX_KEY_FILE_BYTES = 2**20
_BAD_RECIPIENT = "A recipient is a whole public key (age1..., ssh-ed25519 ...), or a file of them."
_LIKE_A_SECRET = re.compile(r"AGE-SECRET-KEY|PRIVATE KEY|\n|[0-9A-Z]{50}", re.IGNORECASE)


@dataclass(frozen=True)
class Key:
    """Holds the secret age or SSH keys from one file, or from the environment."""

    identities: list[Any] = field(repr=False)
    file: Path | None
    """This is None for a key in the environment."""
    secrets: list[str] = field(repr=False)
    """A file that holds one of these texts gives the key away."""
    recipients: list[str]
    """These are its public halves."""

    @property
    def name(self) -> str:
        return str(self.file or KEY_VARIABLE)


def named_file(flag: Path | None) -> Path | None:
    """Returns the key file that `--key` names, or else the one that the environment names."""
    if flag is not None:
        if _LIKE_A_SECRET.search(flag.name) and not os.path.exists(flag):
            raise InputError(f"Give the key's file. The key itself goes in {KEY_VARIABLE}.")
        return Path(os.path.expanduser(flag))
    value = os.environ.get(KEY_VARIABLE, "").strip()
    if not value or (_LIKE_A_SECRET.search(value) and not os.path.exists(value)):
        return None
    file = Path(os.path.expanduser(value))
    # A task is made in its own folder, and the variable was set in the user's.
    in_shells_folder = Path(os.environ.get("PWD", ""), file)
    if os.path.exists(in_shells_folder) and not os.path.exists(file):
        return in_shells_folder
    return file


def named_key(flag: Path | None) -> Key | None:
    """Returns the key that the user gave with `--key` or in the environment, if any."""
    file = named_file(flag)
    if file:
        if flag is None and not os.path.exists(file):
            # The value is not quoted, in case it is a key that was cut short.
            raise InputError(f"{KEY_VARIABLE} holds neither an age key nor the path of a file.")
        return read(file)
    value = os.environ.get(KEY_VARIABLE, "").strip()
    if not value:
        return None
    return _parse_key(value, None)


def candidates(flag: Path | None) -> Iterator[Key]:
    """Yields the key that the user named, or else each one in the folder of keys."""
    key = named_key(flag)
    if key:
        yield key
        return
    for file in sorted(keys_folder().glob("*")):
        try:
            yield read(file)
        except InputError:
            continue  # It may be any file. If it was the key, the vault will not open.


def read(file: Path) -> Key:
    return _parse_key(read_text(file, _MAX_KEY_FILE_BYTES), file)


def create(file: Path) -> Key:
    """Writes a new key to `file` and returns it. If a key is there by now, it is used instead."""
    identity = pyrage.x25519.Identity.generate()
    text = f"# created: {now()}\n# public key: {identity.to_public()}\n{identity}\n"
    with write.one_writer(file, folder_mode=0o700):
        if not os.path.lexists(file):
            write.replace(file, text.encode(), private=True)
    return read(file)


def parse_recipient(text: str) -> Any:
    """Returns pyrage's object for an age or SSH public key."""
    if text.upper().startswith(("AGE-SECRET-KEY", "-----BEGIN")):
        raise InputError("A recipient is a public key, which begins with age1. This one is secret.")
    try:
        if not text.startswith("ssh-"):
            return pyrage.x25519.Recipient.from_str(text)
        from cryptography.hazmat.primitives.serialization import load_ssh_public_key

        load_ssh_public_key(text.encode())  # This comes first, since pyrage panics at some damage.
        return pyrage.ssh.Recipient.from_str(text)
    except (pyrage.RecipientError, UnsupportedAlgorithm, ValueError):
        raise InputError(_BAD_RECIPIENT) from None


def recipients_in(key_or_file: str) -> list[str]:
    """Returns the one public key that is given, or those in the file that is named."""
    is_file = os.path.isfile(key_or_file)
    lines = [key_or_file]
    if is_file:
        lines = read_text(Path(key_or_file), _MAX_KEY_FILE_BYTES).splitlines()
    public_keys = []
    for number, line in enumerate(lines, 1):
        words = line.partition("#")[0].split()
        if not words:
            continue
        # An SSH key is two words, and a comment may follow either kind.
        public_key = " ".join(words[:2]) if words[0].startswith("ssh-") else words[0]
        try:
            parse_recipient(public_key)
        except InputError as error:
            if is_file:
                raise InputError(f"{key_or_file}, line {number}: {error}") from None
            raise
        public_keys.append(public_key)
    if not public_keys:
        raise InputError(_BAD_RECIPIENT)
    return public_keys


def repository_of(folder: Path) -> Path | None:
    """Returns the root of the git repository with which the folder would be published.

    A submodule, whose .git is a file, is published with the repository that holds it.
    """
    real = Path(os.path.realpath(folder))
    outermost = None
    for parent in (real, *real.parents):
        if os.path.isdir(parent / ".git"):
            return parent
        if os.path.exists(parent / ".git"):
            outermost = parent
    return outermost


def refuse_inside(file: Path, vault: Path) -> None:
    """Raises `InputError` if a key's file lies in the vault or in its repository."""
    places = (Path(os.path.realpath(file)), Path(os.path.realpath(file.parent), file.name))
    homes = {"the vault": Path(os.path.realpath(vault)), "its repository": repository_of(vault)}
    for what, home in homes.items():
        # A link from inside is refused too: copying a folder follows it.
        if home and any(place.is_relative_to(home) for place in places):
            raise InputError(
                f"The key {file} is inside {what}, {home}, and would be published with it. "
                f"Keep it elsewhere, and name it with --key or {KEY_VARIABLE}."
            )


def refuse_misplaced(key: Key, vault: Path) -> None:
    """Raises `InputError` if the key would be published with the vault."""
    if key.file:
        refuse_inside(key.file, vault)
        return
    # Inspect fills the environment from such a file.
    for folder in (Path.cwd(), *Path.cwd().parents):
        file = folder / ".env"
        if os.path.isfile(file) and os.access(file, os.R_OK):
            text = file.read_text(errors="replace")
            if any(secret in text for secret in key.secrets):
                refuse_inside(file, vault)


def _parse_key(text: str, file: Path | None) -> Key:
    name = file or KEY_VARIABLE
    try:
        if "PRIVATE KEY-----" in text:
            return _parse_ssh_key(text, file)
        secrets = [secret.upper() for secret in AGE_SECRET_KEY.findall(text)]
        identities = [pyrage.x25519.Identity.from_str(secret) for secret in secrets]
    except (pyrage.IdentityError, UnsupportedAlgorithm, ValueError, TypeError):
        raise InputError(
            f"The key in {name} is damaged, has a passphrase, or is of a kind that age cannot use."
        ) from None
    if not identities:
        message = f"{name} holds no secret key (AGE-SECRET-KEY-1...)."
        if "age1" in text or text.startswith("ssh-"):
            message += " It holds a public key."
        raise InputError(message)
    return Key(identities, file, secrets, [str(identity.to_public()) for identity in identities])


def _parse_ssh_key(text: str, file: Path | None) -> Key:
    from cryptography.hazmat.primitives.serialization import (
        Encoding,
        PublicFormat,
        load_pem_private_key,
        load_ssh_private_key,
    )

    lines = [line.strip() for line in text[text.find("-----BEGIN") :].splitlines() if line.strip()]
    body = "".join(f"{line}\n" for line in lines).encode()
    load = load_ssh_private_key if b"OPENSSH PRIVATE" in body else load_pem_private_key
    public_half = load(body, None).public_key()
    # pyrage panics at some damage, so it gets only a key that has been read once already.
    identity = pyrage.ssh.Identity.from_buffer(body)
    recipient = public_half.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    # The first two lines of all keys of one kind are alike.
    full_lines = [line for line in lines if len(line) >= 60]
    return Key([identity], file, full_lines[2:4], [recipient])
