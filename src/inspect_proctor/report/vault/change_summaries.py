"""Says what each of the vault's commands did, both as JSON fields and as a few lines of text."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from inspect_proctor.terminal.plurals import counted

if TYPE_CHECKING:  # Each command loads only what it needs.
    from inspect_proctor.report.vault.seed_proof import RevealedSeed, Verification
    from inspect_proctor.vault.items.add_items import AddResult
    from inspect_proctor.vault.items.rotation import RotationResult
    from inspect_proctor.vault.storage.contents import Head
    from inspect_proctor.vault.storage.vault_file import Vault

_MAX_NAMES = 20


class ChangeSummary(NamedTuple):
    """Holds what a command prints with `--json`, which is public, and what it prints without."""

    fields: dict[str, Any]
    lines: Sequence[str]


def describe_init(vault: "Vault", *, key_was_named: bool) -> ChangeSummary:
    """Describes a new vault. `key_was_named` tells whether the user chose the key's file."""
    head = vault.contents.head
    lines = [
        f"Made a vault in {vault.folder}, with {counted(len(head.recipients), 'reader')}.",
        f"Its key is in {vault.key.name}",
    ]
    if key_was_named:
        lines.append("Name it with --key, or in PROCTOR_VAULT_KEY, each time.")
    lines.append("Back the key up outside the repository. Without it, the items are lost.")
    fields = {"vault": head.id, "key": vault.key.name, "recipients": head.recipients}
    return ChangeSummary(fields, lines)


def describe_add(
    added: "AddResult", file: Path | None = None, notes: Sequence[str] = ()
) -> ChangeSummary:
    """Describes the items that were added, from `file` or from a generator."""
    total = added.splits.total()
    opening = f"Added {counted(total, 'item')}"
    if total:
        opening += ": " + ", ".join(f"{count:,} {split}" for split, count in added.splits.items())
    lines = [f"{opening}. The release is {added.release}."]
    if added.files:
        lines.append(f"Took in {counted(added.files, 'file')}.")
    if added.corrected:
        lines.append(f"Corrected {counted(added.corrected, 'item')}.")
    if added.known:
        lines.append(
            f"Left out {added.known:,} that the vault has already. "
            "Another id or other metadata makes no new item."
        )
    if added.unanswered:
        lines.append(f"No answer was found for {added.unanswered:,}.")
    lines += notes
    may_be_private = added.corrected or any(split != "public" for split in added.splits)
    if file and file.is_file() and may_be_private:
        lines.append(f"{file} is still in the clear. Keep it out of git, and of agents' sight.")
    fields = {
        "added": total,
        "splits": added.splits,
        "known": added.known,
        "corrected": added.corrected,
        "files": added.files,
        "release": added.release,
        "notes": list(notes),
    }
    return ChangeSummary(fields, lines)


def describe_generator(name: str, count: int, release: int, file: Path | None) -> ChangeSummary:
    """Describes a generator that was set, or one that was removed if `count` is 0."""
    if count:
        items = counted(count, "fresh item")
        lines = [f"From release {release}, every run gets {items} of {name}."]
        if file:
            lines.append(f"The vault holds a copy of {file}. The original is still in the clear.")
    else:
        lines = [f"From release {release}, no run gets items of {name}."]
    return ChangeSummary({"generator": name, "count": count, "release": release}, lines)


def describe_rotation(rotated: "RotationResult") -> ChangeSummary:
    lines = [
        f"Release {rotated.release} holds out {counted(rotated.holdout, 'item')}: "
        f"{rotated.drawn:,} fresh, {counted(rotated.anchors, 'anchor')}, "
        f"{rotated.unused:,} that no run has seen.",
        f"Retired {rotated.retired['used']:,} used and {rotated.retired['leaked']:,} leaked. "
        f"The reserve has {rotated.reserve:,}.",
    ]
    if rotated.repeated:
        lines.append(f"Retired {rotated.repeated:,} that another item repeats.")
    if rotated.groups:
        groups = [f"{name or '(none)'} {count:,}" for name, count in rotated.groups.items()]
        lines.append(f"By {rotated.balance}: {_join_names(groups)}.")
    return ChangeSummary(asdict(rotated), lines)


def describe_share(head: "Head", *, removed: bool) -> ChangeSummary:
    """Describes the vault after a reader was added, or `removed`."""
    release = head.releases[-1].number
    lines = [f"The vault has {counted(len(head.recipients), 'reader')}."]
    if removed:
        lines.append(f"Release {release} has a new seed. The old key still opens old copies.")
    return ChangeSummary({"recipients": head.recipients, "release": release}, lines)


def describe_export(count: int, file: Path) -> ChangeSummary:
    line = f"Wrote {counted(count, 'public item')} to {file}."
    return ChangeSummary({"exported": count, "file": str(file)}, [line])


def describe_reveal(revealed: "RevealedSeed") -> ChangeSummary:
    return ChangeSummary(asdict(revealed), [revealed.seed])


def describe_verification(result: "Verification") -> ChangeSummary:
    if result.commitment:
        total = counted(result.matched + len(result.differing), "generated item")
        lines = [
            f"The seed fits the run's commitment, and gives {result.matched:,} of its {total}."
        ]
    else:
        lines = ["This is not the seed that the run committed to."]
    if result.differing:
        lines.append(f"These differ: {_join_names(result.differing)}")
    lines += result.notes
    return ChangeSummary({"passed": result.passed, **asdict(result)}, lines)


def _join_names(names: Sequence[object]) -> str:
    text = ", ".join(map(str, names[:_MAX_NAMES]))
    if len(names) > _MAX_NAMES:
        text += ", ..."
    return text
