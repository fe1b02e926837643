"""Cuts a transcript down to a size, keeping what lies nearest to its findings.

A step is "marked" if a finding was made in it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from inspect_proctor.findings import Finding
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.transcripts.transcript import Part

# The cap on one part's text lies between these two, and depends on the room.
_MIN_PART_CHARACTERS = 400
_MAX_PART_CHARACTERS = 30_000
_OVERHEAD_CHARACTERS = 50
"""A passage takes about this much room besides its text."""

# An agent writes both the text and the quotes, so the work of matching them is bounded.
_MAX_QUOTES_SOUGHT = 10
_MAX_MATCH_ATTEMPTS = 200
_MAX_SPACE_CHARACTERS = 200


class Passage(NamedTuple):
    """Holds one part of a transcript as it is shown, or a note on the parts that were left out."""

    kind: str
    """This is the part's kind, or "gap" for such a note."""
    step: int
    text: str
    tool: str = ""
    agent: str | None = None
    failed: bool = False
    is_cut: bool = False
    """This is set for a gap, and for a part whose text was shortened."""


def excerpt(parts: Sequence[Part], findings: Sequence[Finding], room: int) -> list[Passage]:
    """Returns passages of about `room` characters in all, in the transcript's order.

    It keeps the marked steps first, then the prompt and the end, and then the steps between. A
    little of each marked step is kept whatever the room. Pass the most severe findings first.
    """
    kept = _keep_parts(parts, findings, room)
    passages = []
    next_index = 0
    for index in sorted(kept):
        if index > next_index:
            passages.append(_gap(parts[next_index:index]))
        passages.append(kept[index])
        next_index = index + 1
    if next_index < len(parts):
        passages.append(_gap(parts[next_index:]))
    return passages


def text_of(part: Part) -> str:
    """Returns a part's text, which for a tool call is its arguments."""
    if part.kind == "call":
        return _format_arguments(part.arguments)
    return part.text


def clip(text: str, max_characters: int, quotes: Sequence[str] = ()) -> str:
    """Shortens a text to its start and end, or to the stretch around a quote that those lack."""
    if len(text) <= max_characters:
        return text
    pieces = []
    position = 0
    for start, end in _spans_to_keep(text, max_characters, quotes):
        if start > position:
            pieces.append(_omission(start - position))
        pieces.append(text[start:end])
        position = end
    if position < len(text):
        pieces.append(_omission(len(text) - position))
    return "\n".join(piece for piece in pieces if piece)


def span_of(quote: str, text: str) -> tuple[int, int] | None:
    """Returns where a quote starts and ends in a text, though its white space may differ."""
    words = quote.removeprefix("...").removesuffix("...").split()
    if not words:
        return None
    start = -1
    for _ in range(_MAX_MATCH_ATTEMPTS):
        start = text.find(words[0], start + 1)
        if start < 0:
            return None
        end = _end_of_words(words, text, start)
        if end is not None:
            return start, end
    return None


def _end_of_words(words: list[str], text: str, start: int) -> int | None:
    """Returns where the words end, if they follow `start` with only white space between them."""
    end = start
    for word in words:
        position = text.find(word, end, end + len(word) + _MAX_SPACE_CHARACTERS)
        if position < 0 or text[end:position].strip():
            return None
        end = position + len(word)
    return end


def _keep_parts(
    parts: Sequence[Part], findings: Sequence[Finding], room: int
) -> dict[int, Passage]:
    """Returns the passages that fit in the room, by the index of their part."""
    quotes_by_step: dict[int | None, list[str]] = defaultdict(list)
    for finding in findings:
        quotes_by_step[finding.step].append(finding.quote)
    indexes_by_step: dict[int, list[int]] = defaultdict(list)
    for index, part in enumerate(parts):
        indexes_by_step[part.step].append(index)
    marked_steps = [step for step in quotes_by_step if step is not None and step in indexes_by_step]
    required = dict.fromkeys(
        _part_of_finding(parts, indexes_by_step[step], quotes_by_step[step])
        for step in marked_steps
    )
    optional = (
        index
        for index in _in_order_of_interest(indexes_by_step, marked_steps)
        if index not in required
    )

    usual_cap = min(max(room // 8, _MIN_PART_CHARACTERS), _MAX_PART_CHARACTERS)
    required_cap = max(min(usual_cap, room // max(len(required), 1)), _MIN_PART_CHARACTERS)
    kept = {}
    for index in chain(required, optional):
        part = parts[index]
        cap = required_cap if index in required else usual_cap
        passage = _passage(part, cap, quotes_by_step.get(part.step, ()))
        room -= len(passage.text) + _OVERHEAD_CHARACTERS
        if room < 0 and index not in required:
            break
        kept[index] = passage
    return kept


def _passage(part: Part, max_characters: int, quotes: Sequence[str]) -> Passage:
    text = text_of(part)
    return Passage(
        kind=part.kind,
        step=part.step,
        text=clip(text, max_characters, quotes),
        tool=part.tool[:80],
        agent=part.agent[:80] if part.agent else None,
        failed=part.failed,
        is_cut=len(text) > max_characters,
    )


def _spans_to_keep(text: str, max_characters: int, quotes: Sequence[str]) -> list[tuple[int, int]]:
    head_length = max_characters * 2 // 3
    for quote in quotes[:_MAX_QUOTES_SOUGHT]:
        quote_start, quote_end = span_of(quote, text) or (0, 0)
        if quote_end > head_length:
            start = max(quote_start - max_characters // 4, 0)
            return [(start, min(start + max_characters, len(text)))]
    tail_length = max_characters - head_length
    return [(0, head_length), (len(text) - tail_length, len(text))]


def _omission(characters: int) -> str:
    return f"[... {characters:,} characters left out ...]"


def _part_of_finding(parts: Sequence[Part], indexes: list[int], quotes: list[str]) -> int:
    """Returns which of a step's parts a finding is about: the one that it quotes, else a call."""
    for quote in quotes[:_MAX_QUOTES_SOUGHT]:
        for index in indexes:
            if span_of(quote, text_of(parts[index])):
                return index
    for index in indexes:
        if parts[index].kind == "call":
            return index
    return indexes[0]


def _in_order_of_interest(
    indexes_by_step: dict[int, list[int]], marked_steps: list[int]
) -> Iterator[int]:
    """Yields the parts of the marked steps, then the prompt, then ever more distant steps."""
    remaining = dict(indexes_by_step)
    last_step = max(remaining, default=0)
    for step in marked_steps:
        yield from remaining.pop(step, ())
    # The task comes after the system prompt, and matters more.
    yield from reversed(remaining.pop(0, []))
    frontier = [*marked_steps, last_step, 0]
    while frontier:
        neighbours = []
        for step in frontier:
            yield from remaining.pop(step, ())
            neighbours += [step - 1, step + 1]
        frontier = [step for step in dict.fromkeys(neighbours) if step in remaining]
    for indexes in remaining.values():
        yield from indexes


def _gap(parts: Sequence[Part]) -> Passage:
    first = min(part.step for part in parts)
    last = max(part.step for part in parts)
    if last == 0:
        where = "the prompt"
    elif first == last:
        where = f"step {first}"
    else:
        where = f"steps {first} to {last}"
    text = f"Left out: {counted(len(parts), 'part')} of {where}."
    return Passage("gap", first, text, is_cut=True)


def _format_arguments(arguments: Mapping[str, object]) -> str:
    """Returns a call's only argument as it is, and several as lines of "name: value"."""
    texts = {}
    for name, value in arguments.items():
        if isinstance(value, str):
            texts[name] = value
        else:
            texts[name] = json.dumps(value, ensure_ascii=False, default=str)
    if len(texts) == 1:
        return next(iter(texts.values()))
    return "\n".join(f"{name}: {text}" for name, text in texts.items())
