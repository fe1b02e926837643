"""Writes and reads the records of which runs have seen which of a vault's items.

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
from inspect_proctor.files import write
from inspect_proctor.files.stored import check_format
from inspect_proctor.vault.storage import vault_file
from inspect_proctor.vault.storage.vault_file import Vault

FORMAT = 1


class UsageRecord(Struct):
    """Records all or part of what one run did. A run that was resumed has several."""

    run: str
    """This id tells runs apart."""
    name: str
    """The user knows the run by this, which is its folder or its task."""
    time: str
    models: list[str] = []
    releases: list[int] = []
    seen: list[int] = []
    exposed: list[str] = []
    """These are canaries and not numbers, since a run can come upon an item that is not its own."""
    nonces: list[str] = []
    revealed: list[str] = []
    """The seeds of these nonces were given out. A record that has any stands for no run."""
    format: int = FORMAT


class UsageWriter:
    """Writes a vault's records of use. It holds no secret."""

    def __init__(self, vault: Vault) -> None:
        head = vault.contents.head
        records_recipient = pyrage.x25519.Identity.from_str(head.uses_key).to_public()
        self._recipients = [*head.recipients, str(records_recipient)]
        self._vault_folder = _folder_in_vault(vault)
        self._config_folder = _folder_in_config(vault)

    def write(self, use: UsageRecord) -> Path:
        """Saves a record as a new file, and returns its path."""
        file = self._writable_folder() / f"{secrets.token_hex(8)}.age"
        write.replace(file, vault_file.encrypt(msgspec.json.encode(use), self._recipients))
        return file

    def _writable_folder(self) -> Path:
        nearest = self._vault_folder if self._vault_folder.exists() else self._vault_folder.parent
        if os.access(nearest, os.W_OK):
            return self._vault_folder
        return self._config_folder  # A vault may be mounted read-only.


@dataclass
class Usage:
    """Sums up all of a vault's records of use."""

    runs: list[UsageRecord] = field(default_factory=list)
    """This has one record for each run, oldest first."""
    seen: set[int] = field(default_factory=set)
    """Some run has seen the items with these numbers."""
    exposed: set[int] = field(default_factory=set)
    revealed: set[str] = field(default_factory=set)

    @property
    def releases(self) -> set[int]:
        """Returns the numbers of the releases that runs have used."""
        return {number for run in self.runs for number in run.releases}


def read_usage(vault: Vault) -> Usage:
    usage = Usage()
    records_by_run: dict[str, list[UsageRecord]] = defaultdict(list)
    for record in sorted(_read_records(vault), key=lambda record: record.time):
        if record.revealed:
            usage.revealed.update(record.revealed)
        else:
            records_by_run[record.run].append(record)
    usage.runs = [_merged(records) for records in records_by_run.values()]
    usage.seen = {number for run in usage.runs for number in run.seen}
    canaries = {canary for run in usage.runs for canary in run.exposed}
    if canaries:
        usage.exposed = {item.number for item in vault.contents.items if item.canary in canaries}
    return usage


def earlier_use(vault: Vault, run: str) -> UsageRecord | None:
    """Returns what is on record for this run, which Inspect's retries of a task continue."""
    return next((use for use in read_usage(vault).runs if use.run == run), None)


def provider_of(model: str) -> str:
    """Returns the provider in a model's name."""
    parts = model.split("/")
    if parts[0] == "openai-api":  # That is a protocol, and the provider's name follows it.
        return "/".join(parts[:2])
    return parts[0]


def _merged(records: list[UsageRecord]) -> UsageRecord:
    """Joins the records of one run into one, which has the time and name of the first."""
    return msgspec.structs.replace(
        records[0],
        models=sorted({model for record in records for model in record.models}),
        releases=sorted({release for record in records for release in record.releases}),
        seen=sorted({number for record in records for number in record.seen}),
        exposed=sorted({canary for record in records for canary in record.exposed}),
        nonces=sorted({nonce for record in records for nonce in record.nonces}),
    )


def _folder_in_vault(vault: Vault) -> Path:
    return vault.folder.absolute() / "uses"


def _folder_in_config(vault: Vault) -> Path:
    return user_config_path("proctor") / "uses" / vault.contents.head.id


def _read_records(vault: Vault) -> list[UsageRecord]:
    identity = pyrage.x25519.Identity.from_str(vault.contents.head.uses_key)
    uses = []
    files = [*_folder_in_vault(vault).glob("*.age"), *_folder_in_config(vault).glob("*.age")]
    for file in files:
        if file.is_symlink() and not file.exists():
            continue
        try:
            use = msgspec.json.decode(
                pyrage.decrypt(file.read_bytes(), [identity]), type=UsageRecord
            )
        except FileNotFoundError:
            return _read_records(vault)  # A run has just merged its records.
        except (OSError, ValueError, pyrage.DecryptError):
            raise InputError(
                f"{file} is damaged, or is another vault's. Restore it, or delete it and lose "
                "that run's record. Nothing was changed."
            ) from None
        check_format(file, use.format, FORMAT)
        uses.append(use)
    return uses
