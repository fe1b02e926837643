"""What a vault holds, and who has seen it. Its JSON is public, and has no item's text."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from inspect_proctor.vault.items.duplicates import Twins, published
from inspect_proctor.vault.storage.contents import Contents, Item, Standing
from inspect_proctor.vault.storage.usage_log import Usage, Use, provider_of, usage_of
from inspect_proctor.vault.storage.vault_file import Vault


@dataclass(frozen=True)
class ItemStatus:
    number: int
    id: str
    split: Standing
    anchor: bool
    reason: str | None
    runs: list[str]
    providers: list[str]
    exposed: bool


@dataclass(frozen=True)
class ReleaseStatus:
    release: int
    made: str
    public: int
    holdout: int
    anchors: int
    generators: dict[str, int]


@dataclass(frozen=True)
class RunStatus:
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
    vault: str
    key: str
    recipients: list[str]
    release: int
    splits: dict[str, int]
    releases: list[ReleaseStatus]
    runs: list[RunStatus]
    items: list[ItemStatus]


def status_of(vault: Vault) -> Status:
    contents, usage = vault.contents, usage_of(vault)
    anchors = set(contents.latest.anchors)
    counts = Counter(map(_standing, contents.items))
    twins = Twins(contents)
    leaked = {item.number for item in contents.items if item.reason == "leaked"}
    exposed = twins.with_twins(usage.exposed.keys() | leaked) | published(contents, twins)
    runs = _runs_by_item(usage, twins)
    return Status(
        vault=contents.head.id,
        key=vault.key.name,
        recipients=contents.head.recipients,
        release=contents.latest.number,
        splits={split: counts[split] for split in get_args(Standing)},
        releases=_releases(contents),
        runs=[_run(run, usage) for run in usage.runs],
        items=[
            ItemStatus(
                number=item.number,
                id=item.id,
                split=_standing(item),
                anchor=item.number in anchors,
                reason=item.reason,
                runs=[run.name for run in runs.get(item.number, ())],
                providers=_providers(runs.get(item.number, ())),
                exposed=item.number in exposed,
            )
            for item in contents.items
        ],
    )


def _standing(item: Item) -> Standing:
    """A public item that was corrected stays public only for the sake of old releases."""
    return "retired" if item.reason else item.split


def _runs_by_item(usage: Usage, twins: Twins) -> dict[int, list[Use]]:
    """A run that saw an item has seen its twins too."""
    found: dict[int, list[Use]] = defaultdict(list)
    for run in usage.runs:
        for number in twins.with_twins(run.seen):
            found[number].append(run)
    return found


def _releases(contents: Contents) -> list[ReleaseStatus]:
    found, public, total = [], 0, 0
    for each in contents.head.releases:
        public += sum(contents.items[number - 1].split == "public" for number in each.added)
        public -= sum(contents.items[number - 1].split == "public" for number in each.removed)
        total += len(each.added) - len(each.removed)
        generators = {recipe.name: recipe.count for recipe in each.generators}
        sizes = public, total - public, len(each.anchors)
        found.append(ReleaseStatus(each.number, each.made, *sizes, generators))
    return found


def _run(run: Use, usage: Usage) -> RunStatus:
    sizes = len(run.seen), len(run.exposed)
    revealed = not usage.revealed.isdisjoint(run.nonces)
    return RunStatus(run.name, run.time, run.models, run.releases, *sizes, run.nonces, revealed)


def _providers(runs: Sequence[Use]) -> list[str]:
    return sorted({provider_of(model) for run in runs for model in run.models} - {"none"})
