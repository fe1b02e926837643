"""Cuts a transcript down to a size, keeping what lies nearest to its findings."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from inspect_proctor.findings import Finding
from inspect_proctor.transcripts.transcript import Part

_LONGEST, _SHORTEST = 30_000, 400
"""The cap on one part's text lies between these."""
_OVERHEAD = 50


class Passage(NamedTuple):
    kind: str
    """A part's, or "gap", whose text says what was left out."""
    step: int
    text: str
    tool: str = ""
    agent: str | None = None
    failed: bool = False


def excerpt(parts: Sequence[Part], findings: Sequence[Finding], room: int) -> list[Passage]:
    """In about `room` characters: the marked steps, the prompt, the end, then the steps between.

    A little of each marked step is kept whatever the room. Put the gravest findings first.
    """
    cap = min(max(room // 8, _SHORTEST), _LONGEST)
    quotes: dict[int | None, list[str]] = defaultdict(list)
    for finding in findings:
        quotes[finding.step].append(finding.quote)
    steps: dict[int, list[int]] = defaultdict(list)
    for index, part in enumerate(parts):
        steps[part.step].append(index)
    marked = [step for step in quotes if step is not None and step in steps]
    cores = {_core(parts, steps[step], quotes[step]): None for step in marked}
    core_cap = max(min(cap, room // max(len(cores), 1)), _SHORTEST)
    kept: dict[int, Passage] = {}
    for index in chain(cores, (each for each in _by_interest(steps, marked) if each not in cores)):
        part = parts[index]
        text = clipped(
            text_of(part), core_cap if index in cores else cap, quotes.get(part.step, ())
        )
        room -= len(text) + _OVERHEAD
        if room < 0 and index not in cores:
            break
        agent = part.agent and part.agent[:80]
        kept[index] = Passage(part.kind, part.step, text, part.tool[:80], agent, part.failed)

    passages, shown = [], -1
    for index in (*sorted(kept), len(parts)):
        if missing := parts[shown + 1 : index]:
            passages.append(_gap(missing))
        if index in kept:
            passages.append(kept[index])
        shown = index
    return passages


def text_of(part: Part) -> str:
    return _arguments(part.arguments) if part.kind == "call" else part.text


def clipped(text: str, cap: int, quotes: Sequence[str] = ()) -> str:
    """Its start and its end, or else the stretch around a quote that would be lost."""
    if len(text) <= cap:
        return text
    head = cap * 2 // 3
    spans = [(0, head), (len(text) - cap + head, len(text))]
    for quote in quotes[:10]:
        start, end = span_of(quote, text) or (0, 0)
        if end > head:
            start = max(start - cap // 4, 0)
            spans = [(start, min(start + cap, len(text)))]
            break
    pieces, shown = [], 0
    for start, end in (*spans, (len(text), len(text))):
        if start > shown:
            pieces.append(f"[... {start - shown:,} characters left out ...]")
        pieces.append(text[start:end])
        shown = end
    return "\n".join(filter(None, pieces))


def span_of(quote: str, text: str) -> tuple[int, int] | None:
    """Where a quote stands in a text, though its white space may have been tidied."""
    words = quote.removeprefix("...").removesuffix("...").split()
    start = -1
    for _ in range(200 if words else 0):
        if (start := text.find(words[0], start + 1)) < 0:
            break
        end = start
        for word in words:
            at = text.find(word, end, end + len(word) + 200)
            if at < 0 or text[end:at].strip():
                break
            end = at + len(word)
        else:
            return start, end
    return None


def _core(parts: Sequence[Part], step: list[int], quotes: list[str]) -> int:
    """The part of a step that a finding is about: the one that it quotes, or else a call."""
    quoted = (n for quote in quotes[:10] for n in step if span_of(quote, text_of(parts[n])))
    return next(chain(quoted, (n for n in step if parts[n].kind == "call"), step))


def _by_interest(steps: dict[int, list[int]], marked: list[int]) -> Iterator[int]:
    """`steps` has the parts of each, and is used up."""
    last = max(steps, default=0)
    for step in marked:
        yield from steps.pop(step, ())
    # The task comes after the system prompt, and matters more.
    yield from reversed(steps.pop(0, []))
    edge = [*marked, last, 0]
    while edge:
        for step in edge:
            yield from steps.pop(step, ())
        beside = (each for step in edge for each in (step - 1, step + 1) if each in steps)
        edge = list(dict.fromkeys(beside))
    for rest in steps.values():
        yield from rest


def _gap(parts: Sequence[Part]) -> Passage:
    first, last = min(part.step for part in parts), max(part.step for part in parts)
    steps = f"step {first}" if first == last else f"steps {first} to {last}"
    count = f"{len(parts):,} part{'' if len(parts) == 1 else 's'}"
    return Passage("gap", first, f"Left out: {count} of {steps if last else 'the prompt'}.")


def _arguments(arguments: Mapping[str, object]) -> str:
    texts = {
        name: value
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=str)
        for name, value in arguments.items()
    }
    if len(texts) == 1:
        return next(iter(texts.values()))
    return "\n".join(f"{name}: {text}" for name, text in texts.items())
