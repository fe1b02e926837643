"""Regular expressions that take linear time on any text, and quotes of what they find.

RE2 is fastest on bytes. Built-in patterns read one byte a character, with "?" for anything
outside ASCII, so an offset is the same in both. They write "." for an apostrophe, which may be
curly.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import re2

Span = tuple[int, int]

QUOTE_LENGTH = 240
# Each search is linear, but one search a match is not.
_MATCHES = 64


def _options(*, unicode: bool = False) -> Any:
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    # Room for the states that a large pattern meets. With too little it works them out again and
    # again, which takes seven times as long.
    options.max_mem = 32 * 2**20
    if not unicode:
        options.encoding = re2.Options.Encoding.LATIN1
    return options


class Pattern:
    """Any of its alternatives, in any case. Compiled at first use."""

    def __init__(self, *alternatives: str) -> None:
        self.source = "|".join(f"(?:{alternative})" for alternative in alternatives)

    @cached_property
    def _compiled(self) -> Any:
        return re2.compile(self.source.encode(), _options())

    @cached_property
    def _alone(self) -> Any:
        # A set answers yes or no in a third of the time of a search.
        return _set_of([self.source])

    def within(self, text: str) -> bool:
        return self._alone.Match(text.encode("ascii", "replace")) is not None

    def spans(self, text: str) -> list[Span]:
        """Where its first matches are."""
        return [match.span() for match in self._matches(text)]

    def texts(self, text: str) -> list[str]:
        return [text[start:end] for start, end in self.spans(text)]

    def groups(self, text: str) -> Iterator[list[str]]:
        """For each of its first matches, the whole of it and then the groups that took part."""
        for match in self._matches(text):
            spans = map(match.span, range(self._compiled.groups + 1))
            yield [text[start:end] for start, end in spans if start >= 0]

    def line(self, text: str) -> str | None:
        """The line of its first match."""
        match = next(self._matches(text), None)
        return quote(text, match.span()) if match else None

    def _matches(self, text: str) -> Iterator[Any]:
        return islice(self._compiled.finditer(text.encode("ascii", "replace")), _MATCHES)


class Patterns:
    """Named patterns, all tried in one pass."""

    def __init__(self, patterns: Mapping[str, Pattern]) -> None:
        self._patterns = patterns
        self._names = list(patterns)

    @cached_property
    def _compiled(self) -> Any:
        return _set_of([pattern.source for pattern in self._patterns.values()])

    @property
    def source(self) -> str:
        return "|".join(pattern.source for pattern in self._patterns.values())

    def __getitem__(self, name: str) -> Pattern:
        return self._patterns[name]

    def within(self, text: str) -> list[str]:
        """The names of those that match, in the order given."""
        found = self._compiled.Match(text.encode("ascii", "replace"))
        return [self._names[index] for index in sorted(found)] if found else []


class UnicodePattern:
    """A pattern of the user's, which may be in any script."""

    def __init__(self, source: str) -> None:
        self._compiled = re2.compile(source.encode(errors="replace"), _options(unicode=True))

    def span(self, text: str) -> Span | None:
        data = text.encode(errors="replace")
        match = self._compiled.search(data)
        if match is None:
            return None
        start, end = (len(data[:offset].decode(errors="ignore")) for offset in match.span())
        return start, end


def _set_of(sources: list[str]) -> Any:
    patterns = re2.Set.SearchSet(_options())
    for source in sources:
        patterns.Add(source.encode())
    patterns.Compile()
    return patterns


def clause_before(text: str, start: int) -> str:
    """The part of a sentence that comes before a place in it."""
    lead = text[max(0, start - 160) : start]
    return lead[max(lead.rfind(stop) for stop in (". ", "? ", "! ", "\n")) + 1 :]


def clause_after(text: str, end: int) -> str:
    """The rest of a sentence."""
    rest = text[end : end + 160]
    stops = [place for stop in (". ", "? ", "! ", "\n") if (place := rest.find(stop)) >= 0]
    return rest[: min(stops) + 1] if stops else rest


def quote(text: str, span: Span) -> str:
    """The sentence or line around a match."""
    start, end = span
    while start < end and text[start].isspace():
        start += 1
    lead = clause_before(text, start)[-80:]
    rest = "" if text[start:end].endswith("\n") else clause_after(text, end)
    return text[start - len(lead) : end + len(rest)].strip()[:QUOTE_LENGTH]
