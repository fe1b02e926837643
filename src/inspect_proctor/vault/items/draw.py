"""Takes a run's items from a vault, stored or generated, each with its label.

`vault_dataset` and `proctor forks run` both get their items here.
"""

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
    make_canary,
    origin_of,
)
from inspect_proctor.vault.generators import make_items, process, seeds, stored_generators
from inspect_proctor.vault.generators.process import GYM_PREFIX, Function
from inspect_proctor.vault.items.read_items import Entry, split_named
from inspect_proctor.vault.named_files import sandbox_folders
from inspect_proctor.vault.named_files.inline_files import FileInliner
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.named_files.references import sandbox_of
from inspect_proctor.vault.storage import migration
from inspect_proctor.vault.storage.contents import (
    Fields,
    Files,
    HeldFiles,
    Item,
    ItemKind,
    Recipe,
    Release,
)
from inspect_proctor.vault.storage.usage_log import read_usage
from inspect_proctor.vault.storage.vault_file import Vault

NONCE_VARIABLE = "PROCTOR_VAULT_NONCE"

# The user's task function calls `vault_dataset`, so the runner cannot pass these as arguments.
_pins: ContextVar[Pins | None] = ContextVar("pins", default=None)
_launch_folder: ContextVar[Path | None] = ContextVar("launch_folder", default=None)
"""This is the folder where the run was begun. Inspect makes a task in the task's own folder."""


class LabelledItem(NamedTuple):
    """Holds one item as a run gets it, with its files in place of their paths."""

    id: str
    fields: Fields
    label: VaultLabel


@contextmanager
def pinned(stored: Pins | None) -> Iterator[Pins]:
    """Makes all draws inside share one nonce, and one release of each vault.

    A resumed run passes the pins that it `stored`. Any other gets new ones, which the draws fill
    in.
    """
    pins = _pins.get() or (stored or Pins(whole_items=True)).model_copy(deep=True)
    token = _pins.set(pins)
    folder_token = _launch_folder.set(_launch_folder.get() or Path.cwd())
    try:
        yield pins
    finally:
        _launch_folder.reset(folder_token)
        _pins.reset(token)


def origin_in(labels: Sequence[VaultLabel]) -> VaultOrigin | None:
    """Returns what a run records of these items. Their task was made inside `pinned`."""
    return origin_of(labels, _pins.get() or Pins())


def splits_named(given: str | Sequence[str]) -> list[Split]:
    """Returns the splits that the user asked a run to have, in their usual order."""
    splits: tuple[Split, ...] = get_args(Split)
    allowed = [*splits, "all"]
    words = given.split(",") if isinstance(given, str) else list(given)
    names = [split_named(str(word)) or str(word).strip().lower() for word in words]
    for name in names or [""]:
        if name in ("reserve", "retired"):
            raise InputError(
                f"No run may have the {name} items. `proctor vault rotate` draws on the reserve, "
                "and an old release has its own holdout."
            )
        if name not in allowed:
            raise InputError(f'There is no split "{name}". {suggestion(name, allowed)}')
    return [split for split in splits if split in names or "all" in names]


def release_for(vault: Vault, number: int | None) -> Release:
    """Returns the release with this number, or else the pinned one, or else the latest."""
    contents, pins = vault.contents, _pins.get()
    if number is None and pins is not None:
        number = pins.releases.setdefault(contents.head.id, contents.latest.number)
    return contents.release(number)


def stored_items(
    vault: Vault, release: Release, splits: Sequence[Split], kind: ItemKind
) -> list[LabelledItem]:
    """Returns a release's stored items of one kind, from these splits."""
    members = vault.contents.members(release)
    items = [item for item in members if item.kind == kind and _split_in_run(item) in splits]
    reader = _reader_of_old_paths()
    if _run_uses_paths():
        for item in items:
            if item.kind == "sample":
                # This refuses a missing file, whose path Inspect would take for its content.
                migration.read_files_of(item, reader)
    else:
        migration.take_in_for_run(vault, items, reader)
    anchors = set(release.anchors)
    inliner = FileInliner(vault.contents.files)
    drawn = []
    for item in items:
        label = VaultLabel(
            id=vault.contents.head.id,
            release=release.number,
            split=_split_in_run(item),
            number=item.number,
            canary=item.canary,
            anchor=item.number in anchors,
        )
        fields = _fields_for_run(item.fields, item.stored_files, vault.contents.files, inliner)
        drawn.append(LabelledItem(item.id, fields, label))
    return drawn


def _split_in_run(item: Item) -> Split:
    """Returns the split that the item had in the release, though it may be retired by now."""
    return "public" if item.split == "public" else "holdout"


def _run_uses_paths() -> bool:
    """Returns whether this resumes a run that began when vaults held only the paths of files."""
    pins = _pins.get()
    return pins is not None and not pins.whole_items


def _reader_of_old_paths() -> FileReader:
    launch_folder = _launch_folder.get()
    if launch_folder:
        return FileReader([launch_folder, Path.cwd()], first_wins=True)
    # Under plain Inspect, only the shell's variable tells where that was, and it may be stale.
    return FileReader([Path(os.environ.get("PWD", "")), Path.cwd()])


def _fields_for_run(
    fields: Fields, held: HeldFiles | None, files: Files, inliner: FileInliner
) -> Fields:
    if held is None or _run_uses_paths():
        return fields
    inlined = inliner.inlined(fields, held)
    if held.sandbox:
        config = sandbox_folders.config_for_run(held.sandbox, files)
        inlined["sandbox"] = [sandbox_of(fields).type, str(config)]
    return inlined


def interleaved(drawn: Sequence[LabelledItem]) -> list[LabelledItem]:
    """Spreads the items of each split and each generator evenly over the run.

    A limit then takes some of each, and a gap between splits does not look like drift over time.
    """
    groups: dict[str, list[LabelledItem]] = defaultdict(list)
    for item in drawn:
        if item.label.split == "generated":
            series = item.id.rpartition("-")[0]
            groups[series].append(item)
        else:
            groups[item.label.split].append(item)
    positioned = []
    for group in groups.values():
        positioned += [((index + 0.5) / len(group), item) for index, item in enumerate(group)]
    return [item for _, item in sorted(positioned, key=lambda pair: pair[0])]


def nonce_for(vault: Vault, given: object) -> str:
    """Returns the nonce that is given, in the environment or pinned, or else pins a new one."""
    pins = _pins.get() or Pins()
    asked = os.environ.get(NONCE_VARIABLE, "").strip() if given is None else str(given)
    if asked and not re.fullmatch(r"[\x20-\x7e]{1,100}", asked):
        raise InputError("A nonce is up to 100 characters of ASCII.")
    if asked and asked in read_usage(vault).revealed:
        logging.getLogger(__name__).warning(
            "The seed of this nonce was revealed, so its items are no longer secret."
        )
    if given is not None and asked:
        return asked
    pins.nonce = asked or pins.nonce or secrets.token_hex(8)
    return pins.nonce


def generated_items(
    vault: Vault, release: Release, recipe: Recipe, nonce: str, function: Function | None = None
) -> list[LabelledItem]:
    """Returns one generator's items for this nonce. A task may hand over the `function` itself."""
    head = vault.contents.head
    seed = seeds.of_run(release.seed, nonce)
    entries = _generate(vault, release, recipe, seed, function)
    if not _run_uses_paths():
        entries = make_items.with_files(entries, recipe, vault.folder)
    inliner = FileInliner(next((entry.files for entry in entries if entry.stored_files), {}))
    commitment = seeds.commitment(seed)
    # Runs share ids only where they share items, so `compare` never pairs different ones.
    settings = msgspec.json.encode([recipe.name, recipe.args], order="sorted").decode()
    series = seeds.derive(seed, "series", settings)
    drawn = []
    for number, entry in enumerate(entries, 1):
        label = VaultLabel(
            id=head.id,
            release=release.number,
            split="generated",
            number=number,
            canary=make_canary(head.private_stem, seeds.derive(seed, "canary", settings, number)),
            nonce=nonce,
            commitment=commitment,
        )
        fields = _fields_for_run(entry.fields, entry.stored_files, entry.files, inliner)
        drawn.append(LabelledItem(f"{recipe.name}-{series[:8]}-{number}", fields, label))
    return drawn


def _generate(
    vault: Vault, release: Release, recipe: Recipe, seed: str, function: Function | None
) -> list[Entry]:
    """Runs the generator, and refuses its items if it is not the version that the release has."""
    if function:
        batch = make_items.make_in_this_process(function, recipe, seed)
    else:
        code = stored_generators.code_of(vault.contents, recipe)
        batch = make_items.make(recipe, seed, vault.folder, code)
        if code:
            _warn_of_edit(recipe, make_items.file_of(recipe, vault.folder), release)
    if recipe.version and batch.version != recipe.version:
        old_version = "its old code"
        if recipe.source.startswith(GYM_PREFIX):
            old_version = f"reasoning-gym {recipe.version}"
        raise InputError(
            f"The generator {recipe.name} has changed since release {release.number}. Go back to "
            f"{old_version}, or run `proctor vault generate` again and use the latest release."
        )
    return batch.entries


def _warn_of_edit(recipe: Recipe, file: Path | None, release: Release) -> None:
    if file and file.is_file() and not recipe.version.startswith(process.digest_of(file)):
        logging.getLogger(__name__).warning(
            f"{file} has changed. Release {release.number} runs the code that the vault holds. "
            "To use the new code, run `proctor vault generate` again."
        )
