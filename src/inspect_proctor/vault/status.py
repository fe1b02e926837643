"""Works out what `proctor vault status` shows: what a vault holds, and who has seen it.

The fields of these classes are the command's JSON, which has no item's text.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from inspect_proctor.vault.items.duplicates import DuplicateIndex
from inspect_proctor.vault.storage.contents import Contents, Item, ItemSplit
from inspect_proctor.vault.storage.usage_log import Usage, UsageRecord, provider_of, read_usage
from inspect_proctor.vault.storage.vault_file import Vault


@dataclass(frozen=True)
class ItemStatus:
    """Says where one item stands, and which runs and model providers have seen it."""

    number: int
    id: str
    split: ItemSplit
    anchor: bool
    reason: str | None
    runs: list[str]
    providers: list[str]
    exposed: bool


@dataclass(frozen=True)
class ReleaseStatus:
    """Counts the items of one release. `generators` gives the count for each by name."""

    release: int
    made: str
    public: int
    holdout: int
    anchors: int
    generators: dict[str, int]


@dataclass(frozen=True)
class RunStatus:
    """Says what one run used, and how many items it saw or exposed."""

    run: str
    time: str
    models: list[str]
    releases: list[int]
    seen: int
    exposed: int
    nonces: list[str]
    revealed: bool


@dataclass(frozen=True)
class Status:
    """Describes a whole vault."""

    vault: str
    key: str
    recipients: list[str]
    release: int
    splits: dict[str, int]
    releases: list[ReleaseStatus]
    runs: list[RunStatus]
    items: list[ItemStatus]


def status_of(vault: Vault) -> Status:
    contents = vault.contents
    usage = read_usage(vault)
    anchors = set(contents.latest.anchors)
    counts = Counter(map(_shown_split, contents.items))
    duplicates = DuplicateIndex(contents)
    exposed = duplicates.leaked(usage.exposed)
    runs = _runs_by_item(usage, duplicates)
    return Status(
        vault=contents.head.id,
        key=vault.key.name,
        recipients=contents.head.recipients,
        release=contents.latest.number,
        splits={split: counts[split] for split in get_args(ItemSplit)},
        releases=_releases(contents),
        runs=[_run(run, usage) for run in usage.runs],
        items=[
            ItemStatus(
                number=item.number,
                id=item.id,
                split=_shown_split(item),
                anchor=item.number in anchors,
                reason=item.reason,
                runs=[run.name for run in runs.get(item.number, ())],
                providers=_providers(runs.get(item.number, ())),
                exposed=item.number in exposed,
            )
            for item in contents.items
        ],
    )


def _shown_split(item: Item) -> ItemSplit:
    # A public item that was corrected stays public only for the sake of old releases.
    return "retired" if item.reason else item.split


def _runs_by_item(usage: Usage, duplicates: DuplicateIndex) -> dict[int, list[UsageRecord]]:
    """Returns the runs that saw each item, or a duplicate of it, by the item's number."""
    runs_by_item: dict[int, list[UsageRecord]] = defaultdict(list)
    for run in usage.runs:
        for number in duplicates.with_duplicates(run.seen):
            runs_by_item[number].append(run)
    return runs_by_item


def _releases(contents: Contents) -> list[ReleaseStatus]:
    public_numbers = {item.number for item in contents.items if item.split == "public"}
    statuses = []
    public = total = 0
    for release in contents.head.releases:
        public += len(public_numbers.intersection(release.added))
        public -= len(public_numbers.intersection(release.removed))
        total += len(release.added) - len(release.removed)
        status = ReleaseStatus(
            release=release.number,
            made=release.made,
            public=public,
            holdout=total - public,
            anchors=len(release.anchors),
            generators={recipe.name: recipe.count for recipe in release.generators},
        )
        statuses.append(status)
    return statuses


def _run(run: UsageRecord, usage: Usage) -> RunStatus:
    return RunStatus(
        run=run.name,
        time=run.time,
        models=run.models,
        releases=run.releases,
        seen=len(run.seen),
        exposed=len(run.exposed),
        nonces=run.nonces,
        revealed=not usage.revealed.isdisjoint(run.nonces),
    )


def _providers(runs: Sequence[UsageRecord]) -> list[str]:
    return sorted({provider_of(model) for run in runs for model in run.models} - {"none"})
