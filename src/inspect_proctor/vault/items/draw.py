"""Takes a run's items from a vault, each with its label."""

import logging
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, get_args

import msgspec

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.leaks.vault_labels import (
    Pins,
    Split,
    VaultLabel,
    VaultOrigin,
    canary,
    origin_of,
)
from inspect_proctor.vault.generators import make_items, process, seeds
from inspect_proctor.vault.generators.process import GYM, Function
from inspect_proctor.vault.items.read_items import split_named
from inspect_proctor.vault.named_files import sandbox_folders
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.named_files.references import Inliner, sandbox_of
from inspect_proctor.vault.storage import migration
from inspect_proctor.vault.storage.contents import Fields, Files, Held, Item, Kind, Recipe, Release
from inspect_proctor.vault.storage.usage_log import usage_of
from inspect_proctor.vault.storage.vault_file import Vault

NONCE_VARIABLE = "PROCTOR_VAULT_NONCE"

_pins: ContextVar[Pins | None] = ContextVar("pins", default=None)
_launch_folder: ContextVar[Path | None] = ContextVar("launch_folder", default=None)
"""Where the run was begun. A task is made in its own folder."""


class Drawn(NamedTuple):
    id: str
    fields: Fields
    label: VaultLabel


@contextmanager
def pinned(stored: Pins | None) -> Iterator[Pins]:
    """Inside, all draws share one nonce and one release of each vault, as `stored` or new."""
    pins = _pins.get() or (stored or Pins(whole_items=True)).model_copy(deep=True)
    token = _pins.set(pins)
    folder_token = _launch_folder.set(_launch_folder.get() or Path.cwd())
    try:
        yield pins
    finally:
        _launch_folder.reset(folder_token)
        _pins.reset(token)


def origin_in(labels: Sequence[VaultLabel]) -> VaultOrigin | None:
    """For the items of a task that was made inside `pinned`."""
    return origin_of(labels, _pins.get() or Pins())


def splits_named(given: str | Sequence[str]) -> list[Split]:
    known: tuple[Split, ...] = get_args(Split)
    names = given.split(",") if isinstance(given, str) else list(given)
    names = [split_named(str(name)) or str(name).strip().lower() for name in names]
    for name in set(names or [""]) - {*known, "all"}:
        if name in ("reserve", "retired"):
            raise InputError(
                f"No run may have the {name} items. `proctor vault rotate` draws on the reserve, "
                "and an old release has its own holdout."
            )
        raise InputError(f'There is no split "{name}". {suggestion(name, [*known, "all"])}')
    return [split for split in known if split in names or "all" in names]


def release_for(vault: Vault, number: int | None) -> Release:
    contents, pins = vault.contents, _pins.get()
    if number is None and pins is not None:
        number = pins.releases.setdefault(contents.head.id, contents.latest.number)
    return contents.release(number)


def stored(vault: Vault, release: Release, splits: Sequence[Split], kind: Kind) -> list[Drawn]:
    members = [x for x in vault.contents.members(release) if x.kind == kind and _split(x) in splits]
    if _goes_on_with_paths():
        reader = _reader_of_old_paths()
        for item in members:
            if item.kind == "sample":
                migration.held_for(item, reader)  # Inspect would take a missing file for content.
    else:
        migration.take_in_for_run(vault, members, _reader_of_old_paths())
    anchors, drawn = set(release.anchors), []
    inliner = Inliner(vault.contents.files)
    for item in members:
        label = VaultLabel(
            id=vault.contents.head.id,
            release=release.number,
            split=_split(item),
            number=item.number,
            canary=item.canary,
            anchor=item.number in anchors,
        )
        fields = _runnable(item.fields, item.held, vault.contents.files, inliner)
        drawn.append(Drawn(item.id, fields, label))
    return drawn


def _split(item: Item) -> Split:
    return "public" if item.split == "public" else "holdout"


def _goes_on_with_paths() -> bool:
    pins = _pins.get()
    return pins is not None and not pins.whole_items


def _reader_of_old_paths() -> FileReader:
    if launch_folder := _launch_folder.get():
        return FileReader([launch_folder, Path.cwd()], first_wins=True)
    # Under plain Inspect, only the shell's variable tells where that was, and it may be stale.
    return FileReader([Path(os.environ.get("PWD", "")), Path.cwd()])


def _runnable(fields: Fields, held: Held | None, files: Files, inliner: Inliner) -> Fields:
    if held is None or _goes_on_with_paths():
        return fields
    whole = inliner.whole(fields, held)
    if held.sandbox:
        config = sandbox_folders.config_for_run(held.sandbox, files)
        whole["sandbox"] = [sandbox_of(fields)[0], str(config)]
    return whole


def interleaved(drawn: Sequence[Drawn]) -> list[Drawn]:
    """So that a limit takes some of each split, and a gap does not look like drift over time."""
    groups: dict[str, list[Drawn]] = defaultdict(list)
    for each in drawn:
        is_made = each.label.split == "generated"
        groups[each.id.rpartition("-")[0] if is_made else each.label.split].append(each)
    placed = (((n + 0.5) / len(some), x) for some in groups.values() for n, x in enumerate(some))
    return [each for _, each in sorted(placed, key=lambda pair: pair[0])]


def nonce_for(vault: Vault, given: object) -> str:
    pins = _pins.get() or Pins()
    asked = os.environ.get(NONCE_VARIABLE, "").strip() if given is None else str(given)
    if asked and not re.fullmatch(r"[\x20-\x7e]{1,100}", asked):
        raise InputError("A nonce is up to 100 characters of ASCII.")
    if asked and asked in usage_of(vault).revealed:
        logging.getLogger(__name__).warning(
            "The seed of this nonce was revealed, so its items are no longer secret."
        )
    if given is not None and asked:
        return asked
    pins.nonce = asked or pins.nonce or secrets.token_hex(8)
    return pins.nonce


def generated(
    vault: Vault, release: Release, recipe: Recipe, nonce: str, function: Function | None = None
) -> list[Drawn]:
    head, seed = vault.contents.head, seeds.of_run(release.seed, nonce)
    if function:
        batch = make_items.make_here(function, recipe, seed)
    else:
        code = make_items.code_of(vault.contents, recipe)
        batch = make_items.make(recipe, seed, vault.folder, code)
        if code:
            _warn_of_edit(recipe, make_items.file_of(recipe, vault.folder), release)
    if recipe.version and batch.version != recipe.version:
        was = f"reasoning-gym {recipe.version}" if recipe.source.startswith(GYM) else "its old code"
        raise InputError(
            f"The generator {recipe.name} has changed since release {release.number}. Go back to "
            f"{was}, or run `proctor vault generate` again and use the latest release."
        )
    entries = batch.entries
    if not _goes_on_with_paths():
        entries = make_items.with_files(entries, recipe, vault.folder)
    inliner = Inliner(entries[0].files)
    commitment = seeds.commitment(seed)
    # Runs share ids only where they share items, so `compare` never pairs strangers.
    told = msgspec.json.encode([recipe.name, recipe.args], order="sorted").decode()
    series = seeds.derived(seed, "series", told)
    return [
        Drawn(
            f"{recipe.name}-{series[:8]}-{number}",
            _runnable(entry.fields, entry.held, entry.files, inliner),
            VaultLabel(
                id=head.id,
                release=release.number,
                split="generated",
                number=number,
                canary=canary(head.private_stem, seeds.derived(seed, "canary", told, number)),
                nonce=nonce,
                commitment=commitment,
            ),
        )
        for number, entry in enumerate(entries, 1)
    ]


def _warn_of_edit(recipe: Recipe, file: Path | None, release: Release) -> None:
    if file and file.is_file() and not recipe.version.startswith(process.digest_of(file)):
        logging.getLogger(__name__).warning(
            f"{file} has changed. Release {release.number} runs the code that the vault holds. "
            "To use the new code, run `proctor vault generate` again."
        )
