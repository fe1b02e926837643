"""Tells which of a vault's items a sample holds, however its task has rebuilt it.

A task may wrap a question, reword it, drop its metadata, or show other items as worked examples.
`sealing/vault/` records an item as seen when a sample that may hold it begins.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from inspect_proctor.leaks.vault_labels import VaultLabel
from inspect_proctor.text.normalize import View

MIN_WORDS = 4
"""A shorter question could stand in any text, so it counts only in the task that drew it."""
MIN_UNMISTAKABLE_ID_CHARACTERS = 12
MIN_SHARED_CHARACTERS = 8
"""Answers and ids that add up to less, such as A to D or 1 to 5, are shared by chance."""
MIN_AGREEMENT = 0.9
"""At least this share of the compared samples must have an answer that one of the items has."""
MAX_COMPARED_SAMPLES = 100


@dataclass(frozen=True)
class Content:
    """Holds the parts of an item or a sample that are compared."""

    id: str
    text: str
    target: tuple[str, ...] = ()
    choices: frozenset[str] = frozenset()
    label: VaultLabel | None = None
    """A sample has none if its task dropped the metadata."""

    @cached_property
    def line(self) -> bytes:
        """Returns the text's words in their normal form, which ignores case and punctuation."""
        return View(self.text).line


@dataclass(eq=False)
class DrawnItem:
    """Holds one item that this process has taken from a vault."""

    content: Content
    label: VaultLabel
    recipe: object = None
    """This says how a generated item was made, which its scorer needs."""
    sample_hash: int | None = None
    """A sample whose text still has this hash is as the vault gave it, and needs no search."""


@dataclass(eq=False)
class DrawnSet:
    """Holds the items that one call took from a vault."""

    items: list[DrawnItem]

    def quoted_in(self, line: bytes, min_words: int, known: Sequence[bytes]) -> list[DrawnItem]:
        """Returns the items whose question stands in the text, outside the `known` questions."""
        found = []
        for word in sorted(self._by_rarest_word.keys() & set(line.split())):
            for question, items in self._by_rarest_word[word].items():
                if question not in line or len(question.split()) < min_words:
                    continue
                if not any(_is_only_in(question, other, line) for other in known):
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
        """Groups the items by their rarest word, then by the question, which they may share."""
        counts = Counter(word for item in self.items for word in set(item.content.line.split()))
        groups: dict[bytes, dict[bytes, list[DrawnItem]]] = {}
        for item in self.items:
            words = item.content.line.split()
            if words:
                questions = groups.setdefault(min(words, key=counts.__getitem__), {})
                questions.setdefault(item.content.line, []).append(item)
        return groups


@dataclass
class Match:
    """Says which items one sample holds."""

    own: DrawnItem | None = None
    """This is the item that the sample asks, where that can be told."""
    items: list[DrawnItem] = field(default_factory=list)
    """These are all the items that it holds, with its worked examples."""
    is_certain: bool = False
    """If this is false, it could be a rewording of any item that no other sample holds."""


class Recognizer:
    """Matches one task's samples with the draws that they may come from."""

    def __init__(
        self, samples: Sequence[Content], draws: Sequence[DrawnSet], own: Iterable[DrawnSet]
    ) -> None:
        """`draws` are all of this process, newest first. The task's function made its `own`."""
        self._draws = draws
        self._sample_count = len(samples)
        self.own = list(own)
        """The task is known to use these draws."""
        held = [self._held_by(sample) for sample in samples]
        self._holder_counts = Counter(item for items in held for item in items)
        """This counts the samples that hold each item. Several hold a worked example."""
        unmatched = [sample for sample, items in zip(samples, held, strict=True) if not items]
        for draw in draws:
            if draw in self.own:
                continue
            is_quoted = any(item in self._holder_counts for item in draw.items)
            if is_quoted or _resembles(unmatched, draw):
                self.own.append(draw)
        self.matches = [self.match(sample) for sample in samples]
        matched = {item.label.canary for match in self.matches for item in match.items}
        self._unmatched_items = [
            item for draw in self.own for item in draw.items if item.label.canary not in matched
        ]

    def match(self, sample: Content) -> Match:
        held = self._held_by(sample)
        if not held:
            return self._match_reworded(sample)
        own = self._labelled(sample) or self._asked(sample, held)
        if own or any(self._holder_counts[item] <= 1 for item in held):
            return Match(own, held, is_certain=True)
        # A sample that quotes only worked examples may still ask an item in other words.
        reworded = self._match_reworded(sample)
        return Match(reworded.own, [*reworded.items, *held], reworded.is_certain)

    def exposed_by(self, matches: Sequence[Match]) -> list[VaultLabel]:
        """Returns the items that cannot be ruled out as seen once these samples begin."""
        items = [item for match in matches for item in match.items]
        if not all(match.is_certain for match in matches):
            items += self._unmatched_items
        return [item.label for item in items]

    def quoted_in(self, text: str, known: Sequence[DrawnItem]) -> list[DrawnItem]:
        """Returns the items in a prompt, without those that are only a part of a `known` one."""
        return self._others_in(View(text).line, known)

    def _others_in(self, line: bytes, known: Sequence[DrawnItem]) -> list[DrawnItem]:
        found: dict[str, DrawnItem] = {}
        questions = list({item.content.line for item in known})
        for draw in dict.fromkeys([*self.own, *self._draws]):
            min_words = 1 if draw in self.own else MIN_WORDS
            for item in draw.quoted_in(line, min_words, questions):
                found.setdefault(item.label.canary, item)  # Several releases may have it.
        return list(found.values())

    def _labelled(self, sample: Content) -> DrawnItem | None:
        """Returns the item that the sample's metadata names, if its task has kept that."""
        if sample.label is None:
            return None
        for draw in (*self.own, *self._draws):
            if sample.label in draw.by_label:
                return draw.by_label[sample.label]
        return None

    def _held_by(self, sample: Content) -> list[DrawnItem]:
        """Returns the items that the sample names by its label, or whose question it quotes."""
        labelled = self._labelled(sample)
        if labelled:
            if labelled.sample_hash == hash(sample.text):
                return [labelled]
            return [labelled, *self._others_in(sample.line, [labelled])]
        quoted = self._others_in(sample.line, [])
        # Items may share a question, and differ in their choices or files.
        meant = [item for item in quoted if _has_same_name(item.content, sample)]
        if not meant and sample.choices:
            meant = [item for item in quoted if item.content.choices == sample.choices]
        if not meant:
            return quoted
        return [*meant, *self._others_in(sample.line, meant)]

    def _asked(self, sample: Content, held: Sequence[DrawnItem]) -> DrawnItem | None:
        """Returns the item that is the sample's question, and not a worked example."""
        named = [item for item in held if _has_same_name(item.content, sample)]
        alone = [item for item in held if self._holder_counts[item] <= 1]
        answered = [item for item in held if item.content.target == sample.target]
        varying = [item for item in answered if self._holder_counts[item] < self._sample_count]
        answered_alone = [item for item in answered if self._holder_counts[item] <= 1]
        for items in (named, answered_alone, alone, varying):
            # Several vaults may hold one item, but two items of one vault are two questions.
            is_one_each = len({item.label.id for item in items}) == len(items)
            if is_one_each and len({item.content.line for item in items}) == 1:
                return items[0]
        return None

    def _match_reworded(self, sample: Content) -> Match:
        """Matches a sample by its id or its answer, since its words are no item's."""
        for draw in self.own:
            item = draw.by_id.get(sample.id)
            if item and _has_same_name(item.content, sample):
                return Match(item, [item], is_certain=item.content.target == sample.target)
        for draw in self.own:
            same_answer = draw.by_target.get(sample.target, ())
            items = [item for item in same_answer if item not in self._holder_counts]
            if len(items) == 1:
                return Match(items[0], items)
            if items:
                return Match(None, items)
        return Match()


def _has_same_name(item: Content, sample: Content) -> bool:
    # A number is no name, since Inspect numbers the samples of any task that has no ids.
    return item.id == sample.id and not item.id.isdigit()


def _is_only_in(inner: bytes, outer: bytes, line: bytes) -> bool:
    """Returns whether `inner` stands in the line only as a part of `outer`."""
    return inner == outer or (inner in outer and inner not in line.replace(outer, b" | "))


def _resembles(samples: Sequence[Content], draw: DrawnSet) -> bool:
    """Returns whether samples that quote no item agree with the draw by more than chance."""
    names = {sample.id for sample in samples if sample.id in draw.by_id and not sample.id.isdigit()}
    if any(len(name) >= MIN_UNMISTAKABLE_ID_CHARACTERS for name in names):
        return True
    compared = samples[:MAX_COMPARED_SAMPLES]
    answered = [sample for sample in compared if sample.target in draw.by_target]
    if not answered or len(answered) < MIN_AGREEMENT * len(compared):
        return False
    shared = {text for sample in answered for text in sample.target}
    for sample in answered:
        if sample.id in names and draw.by_id[sample.id].content.target == sample.target:
            shared.add(sample.id)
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
