"""Tells which of a vault's items a sample holds, however its task has rebuilt it. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from inspect_proctor.leaks.vault_labels import VaultLabel
from inspect_proctor.text.normalize import View

MIN_WORDS = 4
"""A shorter question could stand in any text, so it counts only in the task that drew it."""
MIN_UNMISTAKABLE_ID = 12
MIN_SHARED_CHARACTERS = 8
"""Answers and ids that add up to less, such as A to D or 1 to 5, are shared by chance."""
MIN_AGREEMENT = 0.9
MAX_COMPARED_SAMPLES = 100


@dataclass(frozen=True)
class Content:
    """What an item or a sample holds."""

    id: str
    text: str
    target: tuple[str, ...] = ()
    choices: frozenset[str] = frozenset()
    label: VaultLabel | None = None
    """A sample has none if its task dropped the metadata."""

    @cached_property
    def line(self) -> bytes:
        return View(self.text).line


@dataclass(eq=False)
class DrawnItem:
    content: Content
    label: VaultLabel
    recipe: object = None
    """How a generated item was made, which its scorer needs."""
    sample_hash: int | None = None
    """Of the text of the sample that the vault gave. One that is unchanged needs no search."""


@dataclass(eq=False)
class DrawnSet:
    """The items that one call took from a vault."""

    items: list[DrawnItem]

    def quoted_in(self, line: bytes, min_words: int, known: Sequence[bytes]) -> list[DrawnItem]:
        """Returns the items whose question stands in the text, outside the `known` questions."""
        found = []
        for word in sorted(self._by_rarest_word.keys() & set(line.split())):
            for question, items in self._by_rarest_word[word].items():
                is_there = question in line and len(question.split()) >= min_words
                if is_there and not any(_is_only_in(question, each, line) for each in known):
                    found += items
        return found

    @cached_property
    def by_id(self) -> dict[str, DrawnItem]:
        return {item.content.id: item for item in self.items}

    @cached_property
    def by_label(self) -> dict[VaultLabel, DrawnItem]:
        return {item.label: item for item in self.items}

    @cached_property
    def by_target(self) -> dict[tuple[str, ...], list[DrawnItem]]:
        groups = defaultdict(list)
        for item in self.items:
            if any(item.content.target):
                groups[item.content.target].append(item)
        return dict(groups)

    @cached_property
    def _by_rarest_word(self) -> dict[bytes, dict[bytes, list[DrawnItem]]]:
        """Then by the question, which several items may share."""
        counts = Counter(word for item in self.items for word in set(item.content.line.split()))
        groups: dict[bytes, dict[bytes, list[DrawnItem]]] = {}
        for item in self.items:
            if words := item.content.line.split():
                questions = groups.setdefault(min(words, key=counts.__getitem__), {})
                questions.setdefault(item.content.line, []).append(item)
        return groups


@dataclass
class Match:
    """What one sample shows of the items."""

    own: DrawnItem | None = None
    """The item that it asks, where that can be told."""
    items: list[DrawnItem] = field(default_factory=list)
    """Every item that it holds."""
    is_certain: bool = False
    """Otherwise it could be a rewording of any item that no other sample holds."""


class Recognizer:
    """Knows one task's samples, and the draws that they may come from."""

    def __init__(
        self, samples: Sequence[Content], draws: Sequence[DrawnSet], own: Iterable[DrawnSet]
    ) -> None:
        """`draws` are all of this process, newest first. The task's function made its `own`."""
        self._draws = draws
        self._sample_count = len(samples)
        self.own = list(own)
        """The draws that the task is known to use."""
        held = [self._held_by(sample) for sample in samples]
        self._holders = Counter(item for items in held for item in items)
        strangers = [sample for sample, items in zip(samples, held, strict=True) if not items]
        self.own += [
            draw
            for draw in draws
            if draw not in self.own
            and (any(item in self._holders for item in draw.items) or _resembles(strangers, draw))
        ]
        self.matches = [self.match(sample) for sample in samples]
        placed = {item.label.canary for match in self.matches for item in match.items}
        self._unplaced = [
            item for draw in self.own for item in draw.items if item.label.canary not in placed
        ]

    def match(self, sample: Content) -> Match:
        if held := self._held_by(sample):
            own = self._labelled(sample) or self._asked(sample, held)
            # A sample that quotes only worked examples may still ask an item in other words.
            is_example = all(self._holders[item] > 1 for item in held) and own is None
            if not is_example:
                return Match(own, held, is_certain=True)
            asked = self._reworded(sample)
            return Match(asked.own, [*asked.items, *held], asked.is_certain)
        return self._reworded(sample)

    def exposed_by(self, matches: Sequence[Match]) -> list[VaultLabel]:
        """Returns the items that cannot be ruled out as seen once these samples begin."""
        items = [item for match in matches for item in match.items]
        if not all(match.is_certain for match in matches):
            items += self._unplaced
        return [item.label for item in items]

    def quoted_in(self, text: str, known: Sequence[DrawnItem]) -> list[DrawnItem]:
        """Returns the items in a prompt, without those that are only a part of a `known` one."""
        return self._others_in(View(text).line, known)

    def _others_in(self, line: bytes, known: Sequence[DrawnItem]) -> list[DrawnItem]:
        found: dict[str, DrawnItem] = {}
        questions = list({item.content.line for item in known})
        for draw in dict.fromkeys([*self.own, *self._draws]):
            for item in draw.quoted_in(line, 1 if draw in self.own else MIN_WORDS, questions):
                found.setdefault(item.label.canary, item)  # Several releases may have it.
        return list(found.values())

    def _labelled(self, sample: Content) -> DrawnItem | None:
        if sample.label is None:
            return None
        draws = (draw for draw in (*self.own, *self._draws) if sample.label in draw.by_label)
        return next((draw.by_label[sample.label] for draw in draws), None)

    def _held_by(self, sample: Content) -> list[DrawnItem]:
        if labelled := self._labelled(sample):
            if labelled.sample_hash == hash(sample.text):
                return [labelled]
            return [labelled, *self._others_in(sample.line, [labelled])]
        found = self._others_in(sample.line, [])
        # Items may share a question, and differ in their choices or files.
        same = [item for item in found if _has_same_name(item.content, sample)]
        same = same or [x for x in found if sample.choices and x.content.choices == sample.choices]
        return [*same, *self._others_in(sample.line, same)] if same else found

    def _asked(self, sample: Content, held: Sequence[DrawnItem]) -> DrawnItem | None:
        """Tells a sample's question from its worked examples."""
        named = [item for item in held if _has_same_name(item.content, sample)]
        alone = [item for item in held if self._holders[item] <= 1]
        answered = [item for item in held if item.content.target == sample.target]
        varying = [item for item in answered if self._holders[item] < self._sample_count]
        answered_alone = [item for item in answered if self._holders[item] <= 1]
        for items in (named, answered_alone, alone, varying):
            # Several vaults may hold one item, but two items of one vault are two questions.
            is_one_each = len({item.label.id for item in items}) == len(items)
            if is_one_each and len({item.content.line for item in items}) == 1:
                return items[0]
        return None

    def _reworded(self, sample: Content) -> Match:
        for draw in self.own:
            item = draw.by_id.get(sample.id)
            if item and _has_same_name(item.content, sample):
                return Match(item, [item], is_certain=item.content.target == sample.target)
        for draw in self.own:
            items = [x for x in draw.by_target.get(sample.target, ()) if x not in self._holders]
            if len(items) == 1:
                return Match(items[0], items)
            if items:
                return Match(None, items)
        return Match()


def _has_same_name(item: Content, sample: Content) -> bool:
    """A number is no name, since Inspect numbers the samples of any task that has no ids."""
    return item.id == sample.id and not item.id.isdigit()


def _is_only_in(inner: bytes, outer: bytes, line: bytes) -> bool:
    return inner == outer or (inner in outer and inner not in line.replace(outer, b" | "))


def _resembles(samples: Sequence[Content], draw: DrawnSet) -> bool:
    """Whether samples that quote no item agree with the draw by more than chance."""
    names = {sample.id for sample in samples if sample.id in draw.by_id and not sample.id.isdigit()}
    if any(len(name) >= MIN_UNMISTAKABLE_ID for name in names):
        return True
    compared = samples[:MAX_COMPARED_SAMPLES]
    answered = [sample for sample in compared if sample.target in draw.by_target]
    if not answered or len(answered) < MIN_AGREEMENT * len(compared):
        return False
    shared = {text for sample in answered for text in sample.target}
    shared |= {
        x.id for x in answered if x.id in names and draw.by_id[x.id].content.target == x.target
    }
    if sum(map(len, shared)) >= MIN_SHARED_CHARACTERS:
        return True
    return all(
        any(_shares_most_words(item.content, sample) for item in draw.by_target[sample.target])
        for sample in answered
    )


def _shares_most_words(item: Content, sample: Content) -> bool:
    words = set(item.line.split())
    shared = words.intersection(sample.line.split())
    return len(shared) >= MIN_WORDS and 2 * len(shared) > len(words)
