"""Makes the next release: who retires, who stays as an anchor, and who is drawn. Pure."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.tables import id_text
from inspect_proctor.tables.rows import folded
from inspect_proctor.vault.generators import seeds
from inspect_proctor.vault.items.duplicates import Twins, published
from inspect_proctor.vault.storage.contents import Contents, Item
from inspect_proctor.vault.storage.usage_log import Usage

ANCHOR_SHARE = 0.2
FIRST_SIZE = 100
"""Of a holdout that is drawn where there was none."""


@dataclass(frozen=True)
class Plan:
    size: int | None = None
    balance: str | None = None
    anchors: int | None = None
    leaked: Sequence[str] = ()
    everything: bool = False
    """Take every held-out item as used."""


@dataclass(frozen=True)
class Rotated:
    release: int
    holdout: int
    anchors: int
    unused: int
    """Kept, because no run has seen them."""
    drawn: int
    retired: dict[str, int]
    """By reason."""
    repeated: int
    """Retired unused, because another item asks the same."""
    returned: int
    """To the reserve, unused, from a holdout that shrank."""
    reserve: int
    balance: str | None
    groups: dict[str, int]


def rotate(contents: Contents, usage: Usage, plan: Plan) -> Rotated:
    last = contents.latest
    twins = Twins(contents)
    seen = twins.with_twins(usage.seen.keys() | _retired_as(contents, "used"))
    named = _numbers(contents, plan.leaked) | _retired_as(contents, "leaked")
    leaked = twins.with_twins(usage.exposed.keys() | named) | published(contents, twins)
    before = [item for item in contents.items if item.split == "holdout"]
    stock = [item for item in contents.items if item.split == "reserve"]
    # A vault of format 1 may hold a question twice. The anchor stays, or else the one held out.
    old = set(last.anchors)
    repeats = twins.repeats(sorted([*before, *stock], key=lambda item: item.number not in old))
    unfit = leaked | repeats
    if not (contents.items or last.generators):
        raise InputError("The vault is empty. Fill it with `proctor vault add`.")
    key = last.balance if plan.balance is None else plan.balance or None
    group = _grouping(key, [*before, *stock])

    def shuffled(items: Iterable[Item]) -> list[Item]:
        sound = (item for item in items if item.number not in unfit)
        return sorted(sound, key=lambda x: seeds.derived(last.seed, "draw", last.number, x.number))

    # What went back to the reserve may since have been seen, in a run of an old release.
    reserve, sound = shuffled(x for x in stock if x.number not in seen), shuffled(before)
    size = (
        plan.size
        or sum(item.number not in repeats for item in before)
        or min(len(reserve), FIRST_SIZE)
    )
    wanted = math.ceil(size * ANCHOR_SHARE) * (size > 1) if plan.anchors is None else plan.anchors
    if wanted > size:
        raise InputError(f"--anchors {wanted:,} is more than the holdout's {size:,} items.")
    used = [item for item in sound if plan.everything or item.number in seen]
    unused = [] if plan.everything else [x for x in sound if x.number not in seen]

    counts: Counter[str] = Counter()
    # An anchor stays one, so that the first release can be compared with the last.
    anchors = _evenly([x for x in sound if x.number in old], wanted, group, counts)
    anchors += _evenly(
        [x for x in used if x.number not in old], wanted - len(anchors), group, counts
    )
    held = {item.number for item in anchors}
    kept = _evenly([x for x in unused if x.number not in held], size - len(held), group, counts)
    lacking = size - len(anchors) - len(kept)
    if lacking > len(reserve):
        most = size - lacking + len(reserve)
        raise InputError(
            f"The release needs {lacking:,} fresh items, and the reserve has {len(reserve):,}. "
            f"Add more with `proctor vault add --split reserve`{', or lower --size' * bool(most)}. "
            "Nothing was changed."
        )
    drawn = _evenly(reserve, lacking, group, counts)

    held.update(item.number for item in kept)
    leaving = [item for item in before if item.number not in held]
    spoiled = [item for item in stock if item.number in unfit or item.number in seen]
    for item in (*leaving, *spoiled):
        if item.number in leaked:
            item.reason = "leaked"
        elif item.number in seen or (plan.everything and item.split == "holdout"):
            item.reason = "used"
        elif item.number in repeats:
            item.reason = "repeated"
        item.split = "retired" if item.reason else "reserve"
    for item in drawn:
        item.split = "holdout"
    release = contents.begin_release()
    release.rotated, release.balance = True, key
    release.added, release.removed = [x.number for x in drawn], [x.number for x in leaving]
    release.anchors = sorted(item.number for item in anchors)
    reasons = Counter(item.reason for item in (*leaving, *spoiled))
    return Rotated(
        release=release.number,
        holdout=size,
        anchors=len(anchors),
        unused=len(kept),
        drawn=len(drawn),
        retired={reason: reasons[reason] for reason in ("used", "leaked")},
        repeated=reasons["repeated"],
        returned=reasons[None],
        reserve=len(reserve) - len(drawn) + reasons[None],
        balance=key,
        groups=dict(sorted(counts.items())) if key else {},
    )


def _retired_as(contents: Contents, reason: str) -> set[int]:
    return {item.number for item in contents.items if item.reason == reason}


def _evenly(
    items: Sequence[Item], wanted: int, group: Callable[[Item], str], counts: Counter[str]
) -> list[Item]:
    """Each comes from the group that has fewest so far, which `counts` keeps."""
    groups: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        groups[group(item)].append(item)
    heap = [(counts[name], place, name) for place, name in enumerate(groups)]
    heapq.heapify(heap)
    chosen: list[Item] = []
    while heap and len(chosen) < wanted:
        _, place, name = heapq.heappop(heap)
        chosen.append(groups[name].pop())
        counts[name] += 1
        if groups[name]:
            heapq.heappush(heap, (counts[name], place, name))
    return chosen


def _grouping(key: str | None, items: Sequence[Item]) -> Callable[[Item], str]:
    if key is None:
        return lambda item: ""
    known = {name for item in items for name in _metadata(item)}
    # Files that were added at different times may spell a header or a value differently.
    names = [key] * (key in known) + sorted(x for x in known - {key} if folded(x) == folded(key))
    if not names:
        advice = suggestion(key, known) if known else "They have no metadata."
        raise InputError(f'--balance: no held-out or reserve item has "{key}". {advice}')
    spellings: dict[str, str] = {}

    def group(item: Item) -> str:
        own = _metadata(item)
        value = id_text(next((own[name] for name in names if name in own), ""))
        return spellings.setdefault(value.casefold(), value)

    return group


def _metadata(item: Item) -> dict[str, object]:
    """A case's other fields are its metadata."""
    own = item.fields.get("metadata")
    return (own if isinstance(own, dict) else {}) | (item.fields if item.kind == "case" else {})


def _numbers(contents: Contents, names: Collection[str]) -> set[int]:
    """An item goes by its id, or by #NUMBER."""
    known = {f"#{item.number}": item for item in contents.items} if names else {}
    known |= {item.id: item for item in known.values()}
    for place, name in enumerate(names, 1):
        which = f"its value {place}" if len(names) > 1 else "that"
        if (item := known.get(id_text(name))) is None:
            raise InputError(f"--leaked: {which} is no item's id, or #NUMBER.")
        if item.split == "public":
            raise InputError(f"--leaked: {which} is a public item, which is never retired.")
    return {known[id_text(name)].number for name in names}
