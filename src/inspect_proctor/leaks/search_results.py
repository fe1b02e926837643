"""Filters the result of a tool that reaches outside the sandbox.

A list of search hits loses only the hits that hold gold or an echo. Any other result is shown or
withheld whole, apart from links that are echoes.
"""

import json
import re
from collections.abc import Callable, Sequence

from inspect_proctor.leaks import titles_and_links
from inspect_proctor.leaks.trial_filter import CaughtText, TrialFilter

_HIT_BOUNDARIES = (
    re.compile(r"(?m)^(?=\d{1,3}[.)] )"),  # Before a numbered line.
    re.compile(r"(?<=\n\n)(?=\S)"),  # After a blank line.
    re.compile(r"(?<=\n)(?=\S)"),  # Before any line that is not indented.
)
_HIT_NUMBER = re.compile(r"^\d{1,3}(?=[.)] )")


def from_outside(
    trial_filter: TrialFilter, source: str, text: str, queries: Sequence[str], is_search: bool
) -> tuple[str | None, list[CaughtText]]:
    """Returns the text as it may be shown, or None if none of it may, and what was caught."""
    shown = text
    caught_hits: list[CaughtText] = []
    if is_search:
        shown, caught_hits = _without_caught_hits(trial_filter, source, text, queries)

    # What is left is checked whole, since gold may lie across two hits.
    leaks = trial_filter.leak(source, shown, queries=queries)
    if leaks:
        return None, caught_hits + leaks
    if not is_search:
        echoes = trial_filter.echo(source, titles_and_links.titles(text), text, queries)
        if echoes:
            return None, echoes

    shown, caught_links = trial_filter.links(source, shown, queries)
    return shown, caught_hits + caught_links


def _without_caught_hits(
    trial_filter: TrialFilter, source: str, text: str, queries: Sequence[str]
) -> tuple[str, list[CaughtText]]:
    caught: list[CaughtText] = []

    def may_show(hit: str) -> bool:
        if "://" not in hit:
            return True
        found = trial_filter.hit(f"a hit in {source}", hit, queries)
        caught.extend(found)
        return not found

    try:
        filtered_json = _filter_json(json.loads(text), may_show)
        filtered = json.dumps(filtered_json, ensure_ascii=False, indent=_indent_of(text))
    except (ValueError, RecursionError):
        filtered = _filter_text(text, may_show)
    if not caught:
        return text, []
    return filtered, caught


def _filter_json(value: object, may_show: Callable[[str], bool]) -> object:
    """Takes each object in a list for a hit, and leaves out those that may not be shown."""
    if isinstance(value, dict):
        return {key: _filter_json(inner, may_show) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    kept = []
    for element in value:
        filtered = _filter_json(element, may_show)
        if not isinstance(filtered, dict) or may_show(_text_of_hit(filtered)):
            kept.append(filtered)
    return kept


def _filter_text(text: str, may_show: Callable[[str], bool]) -> str:
    heading, hits = _split_hits(text)
    kept = [hit for hit in hits if may_show(hit)]
    # The hits are numbered again, since a gap would show where the answer is.
    renumbered = [_HIT_NUMBER.sub(str(number), hit) for number, hit in enumerate(kept, 1)]
    return heading + "".join(renumbered)


def _split_hits(text: str) -> tuple[str, list[str]]:
    """Returns what comes before the hits, and the hits. Every hit has a link, or it is no list."""
    for boundary in _HIT_BOUNDARIES:
        pieces = boundary.split(text)
        has_link = ["://" in piece for piece in pieces]
        if len(pieces) < 2 or True not in has_link:
            continue
        first_hit = has_link.index(True)
        if all(has_link[first_hit:]):
            return "".join(pieces[:first_hit]), pieces[first_hit:]
    return text, []


def _text_of_hit(hit: dict[object, object]) -> str:
    """Returns a hit's values as lines, with its title first."""
    title = hit.get("title", hit.get("name", ""))
    return "\n".join(str(value) for value in (title, *hit.values()))


def _indent_of(json_text: str) -> int | None:
    first_indent = re.match(r"\s*[\[{]\n( +)", json_text)
    if first_indent is None:
        return None
    return len(first_indent[1])
