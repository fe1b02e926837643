"""What a vault's commands say that they did: as public JSON, and in a few lines."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from inspect_proctor.terminal.escape import counted

if TYPE_CHECKING:  # Each command loads only what it needs.
    from inspect_proctor.report.vault.seed_proof import Revealed, Verified
    from inspect_proctor.vault.items.add_items import Added
    from inspect_proctor.vault.items.rotation import Rotated
    from inspect_proctor.vault.storage.contents import Head
    from inspect_proctor.vault.storage.vault_file import Vault

_MOST = 20
_SAME = "Another id or other metadata makes no new item."


class Receipt(NamedTuple):
    fields: dict[str, Any]
    lines: Sequence[str]
    """An empty one is left out."""


def made(vault: "Vault", *, is_named: bool) -> Receipt:
    """`is_named` is whether the user named the key's file."""
    head = vault.contents.head
    return Receipt(
        {"vault": head.id, "key": vault.key.name, "recipients": head.recipients},
        [
            f"Made a vault in {vault.folder}, with {counted(len(head.recipients), 'reader')}.",
            f"Its key is in {vault.key.name}",
            "Name it with --key, or in PROCTOR_VAULT_KEY, each time." * is_named,
            "Back the key up outside the repository. Without it, the items are lost.",
        ],
    )


def added(done: "Added", file: Path | None = None, notes: Sequence[str] = ()) -> Receipt:
    total = done.splits.total()
    splits = ", ".join(f"{count:,} {split}" for split, count in done.splits.items())
    in_clear = bool(file and file.is_file() and (done.corrected or done.splits.keys() - {"public"}))
    return Receipt(
        {
            "added": total,
            "splits": done.splits,
            "known": done.known,
            "corrected": done.corrected,
            "files": done.files,
            "release": done.release,
            "notes": list(notes),
        },
        [
            f"Added {counted(total, 'item')}{f': {splits}' * bool(total)}. "
            f"The release is {done.release}.",
            f"Took in {counted(done.files, 'file')}." if done.files else "",
            f"Corrected {counted(done.corrected, 'item')}." if done.corrected else "",
            f"Left out {done.known:,} that the vault has already. {_SAME}" if done.known else "",
            f"No answer was found for {done.unanswered:,}." * bool(done.unanswered),
            *notes,
            f"{file} is still in the clear. Keep it out of git, and of agents' sight." * in_clear,
        ],
    )


def generator(name: str, count: int, release: int, file: Path | None) -> Receipt:
    notes = []
    if file and count:
        notes.append(f"The vault holds a copy of {file}. The original is still in the clear.")
    gets = f"every run gets {counted(count, 'fresh item')}" if count else "no run gets items"
    return Receipt(
        {"generator": name, "count": count, "release": release},
        [f"From release {release}, {gets} of {name}.", *notes],
    )


def rotated(done: "Rotated") -> Receipt:
    groups = [f"{name or '(none)'} {count:,}" for name, count in done.groups.items()]
    return Receipt(
        asdict(done),
        [
            f"Release {done.release} holds out {counted(done.holdout, 'item')}: "
            f"{done.drawn:,} fresh, {counted(done.anchors, 'anchor')}, "
            f"{done.unused:,} that no run has seen.",
            f"Retired {done.retired['used']:,} used and {done.retired['leaked']:,} leaked. "
            f"The reserve has {done.reserve:,}.",
            f"Retired {done.repeated:,} that another item repeats." if done.repeated else "",
            f"By {done.balance}: {_some(groups)}." * bool(groups),
        ],
    )


def shared(head: "Head", *, removed: bool) -> Receipt:
    release = head.releases[-1].number
    return Receipt(
        {"recipients": head.recipients, "release": release},
        [
            f"The vault has {counted(len(head.recipients), 'reader')}.",
            f"Release {release} has a new seed. The old key still opens old copies." * removed,
        ],
    )


def exported(count: int, file: Path) -> Receipt:
    said = f"Wrote {counted(count, 'public item')} to {file}."
    return Receipt({"exported": count, "file": str(file)}, [said])


def revealed(found: "Revealed") -> Receipt:
    return Receipt(asdict(found), [found.seed])


def verified(found: "Verified") -> Receipt:
    total = counted(found.matched + len(found.differing), "generated item")
    fits = f"The seed fits the run's commitment, and gives {found.matched:,} of its {total}."
    return Receipt(
        {"passed": found.passed, **asdict(found)},
        [
            fits if found.commitment else "This is not the seed that the run committed to.",
            f"These differ: {_some(found.differing)}" * bool(found.differing),
            *found.notes,
        ],
    )


def _some(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:_MOST])) + ", ..." * (len(names) > _MOST)
