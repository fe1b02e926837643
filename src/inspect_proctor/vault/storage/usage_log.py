"""Which runs have seen which items.

Each record is an encrypted file of its own, so runs need no lock and branches merge.
"""

import os
import secrets
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import pyrage
from msgspec import Struct
from platformdirs import user_config_path

from inspect_proctor.errors import InputError
from inspect_proctor.files import write as outputs
from inspect_proctor.vault.storage import vault_file
from inspect_proctor.vault.storage.vault_file import Vault

FORMAT = 1

_LISTS = ("models", "releases", "seen", "exposed", "nonces")


class Use(Struct):
    """All or part of what one run did. A run that was resumed has several."""

    run: str
    """Tells runs apart."""
    name: str
    """Its folder, or its task."""
    time: str
    models: list[str] = []
    releases: list[int] = []
    seen: list[int] = []
    exposed: list[str] = []
    """By their canaries, since a run can come upon an item that is not its own."""
    nonces: list[str] = []
    revealed: list[str] = []
    """Nonces whose seeds were given out. Such a record is no run."""
    format: int = FORMAT


class Register:
    """Writes records of use. It holds no secret."""

    def __init__(self, vault: Vault) -> None:
        head = vault.contents.head
        own = pyrage.x25519.Identity.from_str(head.uses_key).to_public()
        self._recipients = [*head.recipients, str(own)]
        self._folders = _folders(vault)

    def write(self, use: Use) -> Path:
        shared, own = self._folders
        # A vault may be mounted read-only.
        folder = shared if os.access(shared if shared.exists() else shared.parent, os.W_OK) else own
        file = folder / f"{secrets.token_hex(8)}.age"
        outputs.replace(file, vault_file.encrypt(msgspec.json.encode(use), self._recipients))
        return file


@dataclass
class Usage:
    """What the records add up to."""

    runs: list[Use] = field(default_factory=list)
    """One for each run, oldest first."""
    seen: dict[int, list[Use]] = field(default_factory=lambda: defaultdict(list))
    exposed: dict[int, list[Use]] = field(default_factory=lambda: defaultdict(list))
    revealed: set[str] = field(default_factory=set)

    @property
    def releases(self) -> set[int]:
        return {number for run in self.runs for number in run.releases}


def usage_of(vault: Vault) -> Usage:
    usage = Usage()
    runs: dict[str, Use] = {}
    for use in sorted(_read(vault), key=lambda use: use.time):
        usage.revealed.update(use.revealed)
        if not use.revealed and (run := runs.setdefault(use.run, use)) is not use:
            for name in _LISTS:
                getattr(run, name).extend(getattr(use, name))
    by_canary = {item.canary: item.number for item in vault.contents.items} if runs else {}
    for run in runs.values():
        for name in _LISTS:
            setattr(run, name, sorted(set(getattr(run, name))))
        usage.runs.append(run)
        for canary in by_canary.keys() & run.exposed:
            usage.exposed[by_canary[canary]].append(run)
        for number in run.seen:
            usage.seen[number].append(run)
    return usage


def earlier_use(vault: Vault, run: str) -> Use | None:
    """Returns what is on record for this run, which Inspect's retries of a task continue."""
    return next((use for use in usage_of(vault).runs if use.run == run), None)


def provider_of(model: str) -> str:
    """`openai-api` is a protocol, and the provider's name follows it."""
    parts = model.split("/")
    return "/".join(parts[:2]) if parts[0] == "openai-api" else parts[0]


def _folders(vault: Vault) -> tuple[Path, Path]:
    own = user_config_path("proctor") / "uses" / vault.contents.head.id
    return vault.folder.absolute() / "uses", own


def _read(vault: Vault) -> list[Use]:
    identity = pyrage.x25519.Identity.from_str(vault.contents.head.uses_key)
    uses = []
    files = [file for folder in _folders(vault) for file in folder.glob("*.age")]
    for file in (file for file in files if not file.is_symlink() or file.exists()):
        try:
            use = msgspec.json.decode(pyrage.decrypt(file.read_bytes(), [identity]), type=Use)
        except FileNotFoundError:
            return _read(vault)  # A run has just merged its records.
        except (OSError, ValueError, pyrage.DecryptError):
            raise InputError(
                f"{file} is damaged, or is another vault's. Restore it, or delete it and lose "
                "that run's record. Nothing was changed."
            ) from None
        if use.format > FORMAT:
            raise InputError(f"{file} has format {use.format}. Upgrade Proctor to open it.")
        uses.append(use)
    return uses
