"""Makes a vault's next release, in memory.

Held-out items that were used or leaked retire, and the reserve fills their places. A few used items
stay as anchors, so that scores on two releases can be compared.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.tables import id_text
from inspect_proctor.tables.rows import folded
from inspect_proctor.vault.generators import seeds
from inspect_proctor.vault.items.duplicates import DuplicateIndex
from inspect_proctor.vault.storage.contents import Contents, Item, Release
from inspect_proctor.vault.storage.usage_log import Usage

ANCHOR_SHARE = 0.2
FIRST_HOLDOUT_SIZE = 100
"""A vault that has no holdout yet draws up to this many items."""


@dataclass(frozen=True)
class RotationPlan:
    """Holds the flags of `proctor vault rotate`."""

    size: int | None = None
    balance: str | None = None
    anchors: int | None = None
    leaked: Sequence[str] = ()
    everything: bool = False
    """If this is set, every held-out item counts as used."""


@dataclass(frozen=True)
class RotationResult:
    """Says what a rotation did. Its fields are the command's JSON."""

    release: int
    holdout: int
    anchors: int
    unused: int
    """This many items stay, because no run has seen them."""
    drawn: int
    retired: dict[str, int]
    """This counts the items that retired as used, and as leaked."""
    repeated: int
    """This many retired unused, because another item asks the same."""
    returned: int
    """This many unused items went back to the reserve, because the holdout shrank."""
    reserve: int
    balance: str | None
    groups: dict[str, int]
    """This counts the new holdout's items for each value of `balance`."""


@dataclass(frozen=True)
class _Spoiled:
    """Holds the numbers of the items that are not fresh, by the reason."""

    seen: set[int]
    leaked: set[int]
    repeated: set[int]


@dataclass(frozen=True)
class _Holdout:
    """Holds the items of the next holdout, by where they come from."""

    anchors: list[Item]
    unused: list[Item]
    drawn: list[Item]

    @property
    def numbers(self) -> set[int]:
        return {item.number for item in (*self.anchors, *self.unused, *self.drawn)}


def rotate(contents: Contents, usage: Usage, plan: RotationPlan) -> RotationResult:
    """Adds the next release to `contents`. If it raises `InputError`, nothing has changed."""
    last = contents.latest
    holdout = [item for item in contents.items if item.split == "holdout"]
    reserve = [item for item in contents.items if item.split == "reserve"]
    spoiled = _find_spoiled(contents, usage, plan, [*holdout, *reserve])
    if not (contents.items or last.generators):
        raise InputError("The vault is empty. Fill it with `proctor vault add`.")
    balance = last.balance
    if plan.balance is not None:
        balance = plan.balance or None
    picker = _BalancedPicker(balance, [*holdout, *reserve])
    chosen = _choose_holdout(last, holdout, reserve, spoiled, plan, picker)

    staying = chosen.numbers
    leaving = [item for item in holdout if item.number not in staying]
    not_fresh = spoiled.seen | spoiled.leaked | spoiled.repeated
    spoiled_reserve = [item for item in reserve if item.number in not_fresh]
    for item in (*leaving, *spoiled_reserve):
        item.reason = _reason_to_retire(item, spoiled, plan)
        item.split = "retired" if item.reason else "reserve"
    for item in chosen.drawn:
        item.split = "holdout"
    release = contents.begin_release()
    release.rotated = True
    release.balance = balance
    release.added = [item.number for item in chosen.drawn]
    release.removed = [item.number for item in leaving]
    release.anchors = sorted(item.number for item in chosen.anchors)

    reasons = Counter(item.reason for item in (*leaving, *spoiled_reserve))
    returned = reasons[None]
    return RotationResult(
        release=release.number,
        holdout=len(staying),
        anchors=len(chosen.anchors),
        unused=len(chosen.unused),
        drawn=len(chosen.drawn),
        retired={"used": reasons["used"], "leaked": reasons["leaked"]},
        repeated=reasons["repeated"],
        returned=returned,
        reserve=len(reserve) - len(spoiled_reserve) - len(chosen.drawn) + returned,
        balance=balance,
        groups=dict(sorted(picker.counts.items())) if balance else {},
    )


def _find_spoiled(
    contents: Contents, usage: Usage, plan: RotationPlan, items: list[Item]
) -> _Spoiled:
    """Finds the items that are not fresh. `items` are the holdout and then the reserve."""
    duplicates = DuplicateIndex(contents)
    retired_as_used = {item.number for item in contents.items if item.reason == "used"}
    # A vault of format 1 may hold a question twice. The anchor stays, or else the one held out.
    anchors = set(contents.latest.anchors)
    anchors_first = sorted(items, key=lambda item: item.number not in anchors)
    return _Spoiled(
        seen=duplicates.with_duplicates(usage.seen | retired_as_used),
        leaked=duplicates.leaked(usage.exposed | _numbers_named(contents, plan.leaked)),
        repeated=duplicates.repeats(anchors_first),
    )


def _choose_holdout(
    last: Release,
    holdout: list[Item],
    reserve: list[Item],
    spoiled: _Spoiled,
    plan: RotationPlan,
    picker: "_BalancedPicker",
) -> _Holdout:
    """Picks the anchors, then the held-out items that are unused, then fresh ones."""
    unfit = spoiled.leaked | spoiled.repeated
    may_stay = _shuffled(holdout, last, without=unfit)
    # What went back to the reserve may since have been seen, in a run of an old release.
    fresh = _shuffled(reserve, last, without=unfit | spoiled.seen)
    distinct = [item for item in holdout if item.number not in spoiled.repeated]
    size = plan.size or len(distinct) or min(len(fresh), FIRST_HOLDOUT_SIZE)
    anchor_count = _anchor_count(plan, size)
    used = {item.number for item in may_stay if plan.everything or item.number in spoiled.seen}

    # An anchor stays one, so that the first release can be compared with the last.
    old_anchors = set(last.anchors)
    anchors = picker.pick(_among(may_stay, old_anchors), anchor_count)
    anchors += picker.pick(_among(may_stay, used - old_anchors), anchor_count - len(anchors))
    taken = used | {item.number for item in anchors}
    unused = [item for item in may_stay if item.number not in taken]
    kept = picker.pick(unused, size - len(anchors))
    lacking = size - len(anchors) - len(kept)
    if lacking > len(fresh):
        advice = "Add more with `proctor vault add --split reserve`"
        if anchors or kept or fresh:
            advice += ", or lower --size"
        raise InputError(
            f"The release needs {lacking:,} fresh items, and the reserve has {len(fresh):,}. "
            f"{advice}. Nothing was changed."
        )
    return _Holdout(anchors, kept, picker.pick(fresh, lacking))


def _among(items: list[Item], numbers: set[int]) -> list[Item]:
    return [item for item in items if item.number in numbers]


def _shuffled(items: list[Item], last: Release, *, without: set[int]) -> list[Item]:
    """Returns the items in an order that follows from the last release's seed."""
    return sorted(
        (item for item in items if item.number not in without),
        key=lambda item: seeds.derive(last.seed, "draw", last.number, item.number),
    )


def _anchor_count(plan: RotationPlan, size: int) -> int:
    if plan.anchors is None:
        return math.ceil(size * ANCHOR_SHARE) if size > 1 else 0
    if plan.anchors > size:
        raise InputError(f"--anchors {plan.anchors:,} is more than the holdout's {size:,} items.")
    return plan.anchors


def _reason_to_retire(item: Item, spoiled: _Spoiled, plan: RotationPlan) -> str | None:
    """Returns None for an item that is still fresh, and can go back to the reserve."""
    if item.number in spoiled.leaked:
        return "leaked"
    if item.number in spoiled.seen or (plan.everything and item.split == "holdout"):
        return "used"
    if item.number in spoiled.repeated:
        return "repeated"
    return None


class _BalancedPicker:
    """Picks items so that each value of one key of their metadata gets about as many."""

    def __init__(self, key: str | None, items: Sequence[Item]) -> None:
        self.counts: Counter[str] = Counter()
        """This counts the items that have been picked from each group."""
        self._keys = [] if key is None else _spellings_of_key(key, items)
        self._first_spellings: dict[str, str] = {}

    def pick(self, items: Sequence[Item], count: int) -> list[Item]:
        """Returns up to `count` items, each from the group that has fewest so far."""
        groups: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            groups[self._group_of(item)].append(item)
        heap = [(self.counts[name], order, name) for order, name in enumerate(groups)]
        heapq.heapify(heap)
        picked: list[Item] = []
        while heap and len(picked) < count:
            _, order, name = heapq.heappop(heap)
            picked.append(groups[name].pop())
            self.counts[name] += 1
            if groups[name]:
                heapq.heappush(heap, (self.counts[name], order, name))
        return picked

    def _group_of(self, item: Item) -> str:
        metadata = _metadata(item)
        for key in self._keys:
            if key in metadata:
                value = id_text(metadata[key])
                return self._first_spellings.setdefault(value.casefold(), value)
        return ""


def _spellings_of_key(key: str, items: Sequence[Item]) -> list[str]:
    """Returns the items' names for this key, the exact one first.

    Files that were added at different times may spell a header differently.
    """
    known = {name for item in items for name in _metadata(item)}
    spellings = [name for name in known if folded(name) == folded(key)]
    if not spellings:
        advice = suggestion(key, known) if known else "They have no metadata."
        raise InputError(f'--balance: no held-out or reserve item has "{key}". {advice}')
    return sorted(spellings, key=lambda name: (name != key, name))


def _metadata(item: Item) -> dict[str, object]:
    metadata = item.fields.get("metadata")
    if not isinstance(metadata, dict):
        metadata = {}
    if item.kind == "case":  # A case's other fields count as its metadata.
        return metadata | item.fields
    return metadata


def _numbers_named(contents: Contents, names: Collection[str]) -> set[int]:
    """Returns the numbers of the items that `--leaked` names, each by its id or as #NUMBER."""
    if not names:
        return set()
    items = {f"#{item.number}": item for item in contents.items}
    items |= {item.id: item for item in contents.items}
    numbers = set()
    for position, name in enumerate(names, 1):
        which = f"its value {position}" if len(names) > 1 else "that"
        item = items.get(id_text(name))
        if item is None:
            raise InputError(f"--leaked: {which} is no item's id, or #NUMBER.")
        if item.split == "public":
            raise InputError(f"--leaked: {which} is a public item, which is never retired.")
        numbers.add(item.number)
    return numbers
