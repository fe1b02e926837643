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
from inspect_proctor.files.destinations import keys_folder as keys_folder
from inspect_proctor.files.read import read_text
from inspect_proctor.vault.storage.contents import now

VARIABLE = "PROCTOR_VAULT_KEY"
"""Holds a key, or the path of a file with one."""
SECRET = re.compile(r"AGE-SECRET-KEY-1[0-9A-Z]{58}", re.IGNORECASE)

_MAX_BYTES = 2**20
_RECIPIENT = "A recipient is a whole public key (age1..., ssh-ed25519 ...), or a file of them."
_LIKE_A_SECRET = re.compile(r"AGE-SECRET-KEY|PRIVATE KEY|\n|[0-9A-Z]{50}", re.IGNORECASE)


@dataclass(frozen=True)
class Key:
    identities: list[Any] = field(repr=False)
    file: Path | None
    """None for a key in the environment."""
    secrets: list[str] = field(repr=False)
    recipients: list[str]
    """Its public halves."""

    @property
    def name(self) -> str:
        return str(self.file or VARIABLE)


def named_file(named: Path | None) -> Path | None:
    """The file that the flag or the environment names, if either does."""
    if named is not None and _LIKE_A_SECRET.search(named.name) and not os.path.exists(named):
        raise InputError(f"Give the key's file. The key itself goes in {VARIABLE}.")
    value = os.environ.get(VARIABLE, "").strip()
    in_variable = value and (os.path.exists(value) or not _LIKE_A_SECRET.search(value))
    if named or not in_variable:
        return named and Path(os.path.expanduser(named))
    file = Path(os.path.expanduser(value))
    # A task is made in its own folder, and the variable was set in the user's.
    as_typed = Path(os.environ.get("PWD", ""), file)
    return as_typed if os.path.exists(as_typed) and not os.path.exists(file) else file


def chosen(named: Path | None) -> Key | None:
    """The key that the user asked for."""
    if file := named_file(named):
        if named is None and not os.path.exists(file):
            # Not quoted, in case it is a key that was cut short.
            raise InputError(f"{VARIABLE} holds neither an age key nor the path of a file.")
        return read(file)
    value = os.environ.get(VARIABLE, "").strip()
    return _parsed(value, None) if value else None


def candidates(named: Path | None) -> Iterator[Key]:
    if key := chosen(named):
        yield key
        return
    for file in sorted(keys_folder().glob("*")):
        try:
            yield read(file)
        except InputError:
            continue  # It may be any file. If it was the key, the vault will not open.


def read(file: Path) -> Key:
    return _parsed(read_text(file, _MAX_BYTES), file)


def create(file: Path) -> Key:
    """Never replaces a key: if `file` has one by now, that is the key."""
    identity = pyrage.x25519.Identity.generate()
    text = f"# created: {now()}\n# public key: {identity.to_public()}\n{identity}\n"
    with write.one_writer(file, folder_mode=0o700):
        if not os.path.lexists(file):
            write.replace(file, text.encode(), private=True)
    return read(file)


def recipient(text: str) -> Any:
    if text.upper().startswith(("AGE-SECRET-KEY", "-----BEGIN")):
        raise InputError("A recipient is a public key, which begins with age1. This one is secret.")
    try:
        if not text.startswith("ssh-"):
            return pyrage.x25519.Recipient.from_str(text)
        from cryptography.hazmat.primitives.serialization import load_ssh_public_key

        load_ssh_public_key(text.encode())  # First, since pyrage panics at some damage.
        return pyrage.ssh.Recipient.from_str(text)
    except (pyrage.RecipientError, UnsupportedAlgorithm, ValueError):
        raise InputError(_RECIPIENT) from None


def recipients_in(given: str) -> list[str]:
    """One public key, or those in a file."""
    lines = [given]
    if os.path.isfile(given):
        lines = read_text(Path(given), _MAX_BYTES).splitlines()
    found = []
    for number, line in enumerate(lines, 1):
        if words := line.partition("#")[0].split():
            # An SSH key is two words, and a comment may follow either kind.
            found.append(" ".join(words[: 1 + words[0].startswith("ssh-")]))
            try:
                recipient(found[-1])
            except InputError as error:
                place = f"{given}, line {number}: " * os.path.isfile(given)
                raise InputError(f"{place}{error}") from None
    if not found:
        raise InputError(_RECIPIENT)
    return found


def repository_of(folder: Path) -> Path | None:
    """A submodule, whose .git is a file, is published with the repository that holds it."""
    real, found = Path(os.path.realpath(folder)), None
    for each in (real, *real.parents):
        if os.path.isdir(each / ".git"):
            return each
        found = each if os.path.exists(each / ".git") else found
    return found


def refuse_inside(file: Path, vault: Path) -> None:
    places = (Path(os.path.realpath(file)), Path(os.path.realpath(file.parent), file.name))
    homes = {"the vault": Path(os.path.realpath(vault)), "its repository": repository_of(vault)}
    for what, home in homes.items():
        # A link from inside is refused too: copying a folder follows it.
        if home and any(place.is_relative_to(home) for place in places):
            raise InputError(
                f"The key {file} is inside {what}, {home}, and would be published with it. "
                "Keep it elsewhere, and name it with --key or " + VARIABLE + "."
            )


def refuse_misplaced(key: Key, vault: Path) -> None:
    if key.file:
        refuse_inside(key.file, vault)
        return
    # Inspect fills the environment from such a file.
    for file in (folder / ".env" for folder in (Path.cwd(), *Path.cwd().parents)):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            text = file.read_text(errors="replace")
            if any(secret in text for secret in key.secrets):
                refuse_inside(file, vault)


def _parsed(text: str, file: Path | None) -> Key:
    name = file or VARIABLE
    try:
        if "PRIVATE KEY-----" in text:
            return _ssh_key(text, file)
        secrets = [each.upper() for each in SECRET.findall(text)]
        identities = [pyrage.x25519.Identity.from_str(each) for each in secrets]
    except (pyrage.IdentityError, UnsupportedAlgorithm, ValueError, TypeError):
        raise InputError(
            f"The key in {name} is damaged, has a passphrase, or is of a kind that age cannot use."
        ) from None
    if not identities:
        public = " It holds a public key." if "age1" in text or text.startswith("ssh-") else ""
        raise InputError(f"{name} holds no secret key (AGE-SECRET-KEY-1...).{public}")
    return Key(identities, file, secrets, [str(each.to_public()) for each in identities])


def _ssh_key(text: str, file: Path | None) -> Key:
    from cryptography.hazmat.primitives import serialization as forms

    lines = [line.strip() for line in text[text.find("-----BEGIN") :].splitlines() if line.strip()]
    body = "".join(f"{line}\n" for line in lines).encode()
    load = forms.load_ssh_private_key if b"OPENSSH PRIVATE" in body else forms.load_pem_private_key
    half = load(body, None).public_key()
    # Only now, since pyrage panics at some damage.
    identity = pyrage.ssh.Identity.from_buffer(body)
    public = half.public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH).decode()
    # The first lines of all keys of one kind are alike.
    return Key([identity], file, [line for line in lines if len(line) >= 60][2:4], [public])
