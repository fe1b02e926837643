"""Checks the pages, search hits and tool results of one trial for gold and for echoes.

The censor recognises gold. An echo is a page that another trial's search left on the web, and the
query store recognises it. This module asks both, and turns what they find into findings.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from inspect_proctor.findings import Finding
from inspect_proctor.leaks import titles_and_links
from inspect_proctor.leaks.censor import Censor, Leak
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.policy.schema import LeakRules
from inspect_proctor.text.cpu_limit import spend

MAX_LOGGED_CHARACTERS = 2**16
"""The log keeps this much of a withheld text."""
_MAX_SOURCE_CHARACTERS = 200
_MAX_LABEL_CHARACTERS = 160


@dataclass(frozen=True)
class CaughtText:
    """A text that holds gold or an echo, with the finding about it."""

    finding: Finding
    text: str
    """This is the text that was withheld, or that was let through under `action = "observe"`."""
    source: str
    """The text came from this URL, or from this tool's result."""


class TrialFilter:
    """Each check returns what it caught. The caller holds that back if `withholds` is true.

    In every check, `queries` are what the agent itself searched for. A text may repeat those.
    """

    def __init__(self, trial: str, rules: LeakRules, censor: Censor, queries: QueryStore) -> None:
        self.censor = censor
        self.withholds = rules.action == "withhold"
        self._trial = trial
        self._query_store = queries
        self._echoes_are_on = rules.echoes

    @property
    def checks_echoes(self) -> bool:
        """Says whether an echo is possible: the policy asks, and some query is on record."""
        return self._echoes_are_on and bool(self._query_store)

    def remember(self, queries: Iterable[str], results: str = "") -> None:
        """Stores this trial's queries. `results` are a search engine's hits, one to a line."""
        if not self._echoes_are_on:
            return
        for query in queries:
            self._query_store.remember(self._trial, query, _labels_of_ordinary_pages(results))

    def leak(
        self, source: str, text: str, *, outside: bool = True, queries: Sequence[str] = ()
    ) -> list[CaughtText]:
        """Checks a text for gold. `outside` says that it came from beyond the sandbox."""
        leak = self.censor.judge(text, outside=outside, queries=queries)
        return self._exposure(leak, source, text)

    def named(self, url: str, text: str) -> list[CaughtText]:
        """Checks a URL for a benchmark's name, since its data need not hold a readable word."""
        without_query = url.partition("?")[0]
        return self._exposure(self.censor.name_in(without_query), url, text)

    def echo(
        self, source: str, labels: Iterable[str], text: str, queries: Sequence[str] = ()
    ) -> list[CaughtText]:
        """Checks whether one of a text's labels (its titles and URL words) is an echo."""
        if not self.checks_echoes:
            return []
        for label in labels:
            other_trial = self._query_store.echoed_trial(self._trial, label, queries)
            if other_trial:
                return [self._caught_echo(source, other_trial, label, text)]
        return []

    def links(
        self, source: str, page: str, queries: Sequence[str] = ()
    ) -> tuple[str, list[CaughtText]]:
        """Returns the page as it may be shown, and one catch for each trial that a link echoes."""
        if not self.checks_echoes:
            return page, []
        by_trial: dict[str, CaughtText] = {}

        def is_echo(label: str) -> bool:
            spend()
            other_trial = self._query_store.echoed_trial(self._trial, label, queries)
            if not other_trial:
                return False
            link = f"a link in {source}"
            by_trial[other_trial] = self._caught_echo(link, other_trial, label, label)
            return True

        without_echoes = titles_and_links.without_links(page, is_echo)
        shown = without_echoes if self.withholds else page
        return shown, list(by_trial.values())

    def hit(self, source: str, text: str, queries: Sequence[str] = ()) -> list[CaughtText]:
        """Checks one search hit, whose title is on its first line or on the line of its URL."""
        if caught := self.leak(source, text):
            return caught
        return self.echo(source, _labels_of_hit(text), text, queries)

    def _caught_echo(self, source: str, other_trial: str, label: str, text: str) -> CaughtText:
        source = source[:_MAX_SOURCE_CHARACTERS]
        shown_label = " ".join(label.split())[:_MAX_LABEL_CHARACTERS]
        quote = f"{source} repeats a query of {other_trial}: {shown_label}"
        finding = Finding(kind="echo", signal="query", blocked=self.withholds, quote=quote)
        return CaughtText(finding, text[:MAX_LOGGED_CHARACTERS], source)

    def _exposure(self, leak: Leak | None, source: str, text: str) -> list[CaughtText]:
        if leak is None:
            return []
        source = source[:_MAX_SOURCE_CHARACTERS]
        quote = _as_valid_unicode(f"{source} holds {leak.quote}")
        finding = Finding(kind="exposure", signal=leak.signal, blocked=self.withholds, quote=quote)
        return [CaughtText(finding, _as_valid_unicode(text[:MAX_LOGGED_CHARACTERS]), source)]


def _labels_of_ordinary_pages(results: str) -> Iterator[str]:
    """Yields the labels of the hits that are not pages which a site made for a search."""
    for line in results.splitlines():
        if "://" in line and not titles_and_links.is_listing(line):
            yield from titles_and_links.labels(line)


def _labels_of_hit(text: str) -> Iterator[str]:
    lines = text.strip().splitlines()
    title_lines = lines[:1] + [line for line in lines[1:] if "://" in line]
    # A wiki makes no page of a search, so its hits are never echoes.
    if any("/wiki/" in line for line in title_lines):
        return
    for line in title_lines:
        yield from titles_and_links.labels(line)


def _as_valid_unicode(text: str) -> str:
    """Replaces lone surrogates, which a log cannot hold."""
    return text.encode(errors="replace").decode()
