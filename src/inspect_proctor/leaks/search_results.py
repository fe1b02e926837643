"""Screens a tool's result. Where it is a list of search hits, only the offending ones go. Pure."""

import json
import re
from collections.abc import Sequence

from inspect_proctor.leaks import titles_and_links
from inspect_proctor.leaks.trial_filter import CaughtText, TrialFilter

_NUMBERED = re.compile(r"(?m)^(?=\d{1,3}[.)] )")
_BLANK_LINE = re.compile(r"(?<=\n\n)(?=\S)")
_LINE = re.compile(r"(?<=\n)(?=\S)")


def from_outside(
    screen: TrialFilter, source: str, text: str, queries: Sequence[str], is_search: bool
) -> tuple[str | None, list[CaughtText]]:
    """The text as it may be shown, or None, and what was caught."""
    shown, catches = _without_hits(screen, source, text, queries) if is_search else (text, [])
    # In what is left, a leak that lay across two hits would still show.
    if whole := screen.leak(source, shown, queries=queries):
        return None, catches + whole
    if not is_search and (
        whole := screen.echo(source, titles_and_links.titles(text), text, queries)
    ):
        return None, whole
    shown, links = screen.links(source, shown, queries)
    return shown, catches + links


def _without_hits(
    screen: TrialFilter, source: str, text: str, queries: Sequence[str]
) -> tuple[str, list[CaughtText]]:
    catches: list[CaughtText] = []

    def passes(hit: str) -> bool:
        found = screen.hit(f"a hit in {source}", hit, queries) if "://" in hit else []
        catches.extend(found)
        return not found

    def pruned(value: object) -> object:
        if isinstance(value, dict):
            return {key: pruned(each) for key, each in value.items()}
        if not isinstance(value, list):
            return value
        inner = map(pruned, value)
        return [x for x in inner if not isinstance(x, dict) or passes(_hit_text(x))]

    try:
        kept = json.dumps(pruned(json.loads(text)), ensure_ascii=False, indent=_indent(text))
    except (ValueError, RecursionError):
        head, hits = _hits(text)
        left = enumerate(filter(passes, hits), 1)
        # Numbered again, since a gap would show where the answer is.
        kept = head + "".join(re.sub(r"^\d{1,3}(?=[.)] )", str(n), hit) for n, hit in left)
    return kept if catches else text, catches


def _hits(text: str) -> tuple[str, list[str]]:
    """What comes before the hits, and the hits. Every one has a link, or this is no list."""
    for boundary in (_NUMBERED, _BLANK_LINE, _LINE):
        pieces = boundary.split(text)
        first = next((n for n, each in enumerate(pieces) if "://" in each), len(pieces))
        hits = pieces[first:]
        if len(pieces) > 1 and hits and all("://" in each for each in hits):
            return "".join(pieces[:first]), hits
    return text, []


def _hit_text(hit: dict[object, object]) -> str:
    title = next((str(hit[key]) for key in ("title", "name") if key in hit), "")
    return "\n".join([title, *(str(each) for each in hit.values())])


def _indent(text: str) -> int | None:
    found = re.match(r"\s*[\[{]\n( +)", text)
    return len(found[1]) if found else None
