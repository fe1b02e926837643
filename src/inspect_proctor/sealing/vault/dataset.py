"""Defines `vault_dataset`, which gives a task a vault's items as an Inspect dataset."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from inspect_ai.dataset import Dataset, MemoryDataset, Sample
from msgspec.structs import replace

from inspect_proctor import inspect_compat
from inspect_proctor.errors import InputError
from inspect_proctor.leaks.vault_labels import VAULT_FILE
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.vault import drawn_items, usage_hooks
from inspect_proctor.vault.generators import make_items
from inspect_proctor.vault.generators.process import Function
from inspect_proctor.vault.grading.choices import letter_of, right_choices
from inspect_proctor.vault.items import draw
from inspect_proctor.vault.items.draw import LabelledItem
from inspect_proctor.vault.storage.contents import Fields, Recipe, Release, as_list
from inspect_proctor.vault.storage.usage_log import UsageRecord, earlier_use
from inspect_proctor.vault.storage.vault_file import Vault, open_vault


def vault_dataset(
    vault: str | os.PathLike[str],
    split: str | Sequence[str] = ("holdout", "generated"),
    *,
    release: int | None = None,
    generator: str | Function | None = None,
    settings: Mapping[str, object] | None = None,
    count: int | None = None,
    nonce: str | None = None,
    key: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Returns the items of one or more of "public", "holdout" and "generated", or of "all".

    `generator` picks one of the vault's by name, or brings another, with its `settings`. `count`
    is the number of items from each generator. Runs with one `nonce` get the same generated items.
    `key` is a key's file. Raises `ProctorError`.
    """
    splits = draw.splits_named(split)
    if not isinstance(release, int | None):
        raise InputError("vault_dataset() takes a release's number.")
    key_file = None if key is None else _absolute(key)
    opened = open_vault(_absolute(vault), key_file)
    first = _first_attempt(opened)
    if first:
        if release is None and len(first.releases) == 1:
            release = first.releases[0]
        if nonce is None and len(first.nonces) == 1:
            nonce = first.nonces[0]
    chosen = draw.release_for(opened, release)
    drawn = draw.stored_items(opened, chosen, splits, "sample")
    if "generated" in splits:
        recipes = _recipes(opened, chosen, generator, dict(settings or {}), count)
        function = generator if callable(generator) else None
        run_nonce = draw.nonce_for(opened, nonce) if recipes else ""
        for recipe in recipes:
            drawn += draw.generated_items(opened, chosen, recipe, run_nonce, function)
            private_files.conceal_code(make_items.file_of(recipe, opened.folder), function)
    if not drawn:
        raise InputError(_why_empty(opened, chosen, splits))
    drawn = draw.interleaved(drawn)
    samples = list(map(_sample, drawn))
    pairs = zip(samples, drawn, strict=True)
    usage_hooks.watch(opened, [drawn_items.item_of(sample, item.label) for sample, item in pairs])
    folder = opened.folder.resolve()
    return _VaultDataset(samples, folder.name, str(folder / VAULT_FILE))


class _VaultDataset(MemoryDataset):
    def shuffle_choices(self, seed: int | None = None) -> None:
        """Turns each target into letters first, since Inspect cannot follow one that is a text."""
        for sample in self.samples:
            right = right_choices(as_list(sample.target), sample.choices or ())
            if right:
                letters = [letter_of(index) for index in sorted(right)]
                is_single = isinstance(sample.target, str) and len(letters) == 1
                sample.target = letters[0] if is_single else letters
        super().shuffle_choices(seed)


def _first_attempt(vault: Vault) -> UsageRecord | None:
    """Returns what the task drew before, where `eval_retry` is making it again."""
    task_id = inspect_compat.retried_task_id()
    if not task_id:
        return None
    return earlier_use(vault, task_id)


def _absolute(path: str | os.PathLike[str]) -> Path:
    # Inspect makes a task in the task's own folder, and runs it in another.
    return Path(path).expanduser().absolute()


def _recipes(
    vault: Vault,
    release: Release,
    generator: str | Function | None,
    settings: dict[str, object],
    count: int | None,
) -> list[Recipe]:
    """Returns the generators that a task asked for: its own, or some or all of the vault's."""
    size = make_items.DEFAULT_COUNT if count is None else make_items.checked_count(count)
    if callable(generator):
        name = getattr(generator, "__name__", "generated").strip("<>")
        return [Recipe(name, "", size, settings)]
    stored = [recipe for recipe in release.generators if generator in (None, recipe.name)]
    if generator and not stored:
        return [make_items.recipe_of(generator, settings, size, vault.folder)]
    return [
        replace(recipe, count=count or recipe.count, args=recipe.args | settings)
        for recipe in stored
    ]


def _sample(drawn: LabelledItem) -> Sample:
    metadata = drawn.fields.get("metadata", {}) | drawn.label.as_metadata()
    fields = drawn.fields | {"id": drawn.id, "metadata": metadata}
    return sample_of(fields, f"The vault's item {drawn.label.number}")


def sample_of(fields: Fields, place: str) -> Sample:
    """Returns Inspect's sample for an item's fields. An error names the item by `place`."""
    fields = dict(fields)
    if isinstance(fields["input"], list):
        fields["input"] = [{**message, "source": "input"} for message in fields["input"]]
    if isinstance(fields.get("sandbox"), list):
        fields["sandbox"] = tuple(fields["sandbox"])
    try:
        return Sample(**fields)
    except (TypeError, ValueError):
        # Pydantic's message would quote the item.
        raise InputError(f"{place}: Inspect cannot take its messages or its sandbox.") from None


def _why_empty(vault: Vault, release: Release, splits: Sequence[str]) -> str:
    """Returns the message for a draw that gave no samples, with what to do about it."""
    members = list(vault.contents.members(release))
    if any(item.kind == "case" for item in members):
        advice = "Fork cases run with `proctor forks run`."
    elif members and all(item.split == "public" for item in members):
        advice = 'It has public ones: pass split="public".'
    elif any(item.split == "reserve" for item in vault.contents.items) and "holdout" in splits:
        advice = "Draw some from the reserve with `proctor vault rotate`."
    else:
        advice = "See `proctor vault add` and `proctor vault generate`."
    wanted = " or ".join(splits)
    return f"Release {release.number} of {vault.folder} has no {wanted} samples. {advice}"
