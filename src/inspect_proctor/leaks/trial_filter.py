"""The censor and the memory of queries, applied to pages and search hits for one trial."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inspect_proctor.findings import Finding
from inspect_proctor.leaks import titles_and_links
from inspect_proctor.leaks.censor import Censor, Leak
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.policy.schema import LeakRules
from inspect_proctor.text.cpu_limit import spend

MAX_KEPT = 2**16
"""How much of a withheld text the log keeps."""


@dataclass(frozen=True)
class CaughtText:
    finding: Finding
    text: str
    """What was withheld, or let through."""
    source: str
    """Where the text came from: a URL, or the result of a tool."""


class TrialFilter:
    """Each check returns its catches. Whether they are held back is `withholds`."""

    def __init__(self, trial: str, rules: LeakRules, censor: Censor, queries: QueryStore) -> None:
        self.censor = censor
        self.withholds = rules.action == "withhold"
        self._trial = trial
        self._queries = queries
        self._remembers = rules.echoes

    @property
    def hears_echoes(self) -> bool:
        return self._remembers and bool(self._queries)

    def remember(self, queries: Iterable[str], results: str = "") -> None:
        """`results` are a search engine's hits for them, one to a line."""
        for query in queries if self._remembers else ():
            lines = (
                x for x in results.splitlines() if "://" in x and not titles_and_links.is_listing(x)
            )
            self._queries.remember(
                self._trial, query, (x for y in lines for x in titles_and_links.labels(y))
            )

    def leak(
        self, source: str, text: str, *, outside: bool = True, queries: Sequence[str] = ()
    ) -> list[CaughtText]:
        return self._exposure(
            self.censor.judge(text, outside=outside, queries=queries), source, text
        )

    def named(self, url: str, text: str) -> list[CaughtText]:
        """A file under a benchmark's name need not hold a readable word to be its data."""
        return self._exposure(self.censor.name_in(url.partition("?")[0]), url, text)

    def echo(
        self, source: str, found: Iterable[str], text: str, queries: Sequence[str] = ()
    ) -> list[CaughtText]:
        """`found` are titles and slugs."""
        for label in found if self.hears_echoes else ():
            if other := self._queries.source(self._trial, label, queries):
                quote = (
                    f"{source[:200]} repeats a query of {other}: {' '.join(label.split())[:160]}"
                )
                finding = Finding(kind="echo", signal="query", blocked=self.withholds, quote=quote)
                return [CaughtText(finding, text[:MAX_KEPT], source[:200])]
        return []

    def links(
        self, source: str, page: str, queries: Sequence[str] = ()
    ) -> tuple[str, list[CaughtText]]:
        """The page as it may be shown, and its links that are echoes."""
        catches: dict[str, CaughtText] = {}

        def is_echo(label: str) -> bool:
            spend()
            found = self.echo(f"a link in {source}", [label], label, queries)
            catches.update((each.finding.quote.rpartition(": ")[0], each) for each in found)
            return bool(found)

        shown = titles_and_links.without_links(page, is_echo) if self.hears_echoes else page
        return shown if self.withholds else page, list(catches.values())

    def hit(self, source: str, text: str, queries: Sequence[str] = ()) -> list[CaughtText]:
        """`text` is one search hit, with its title on the line of its URL or on the first."""
        lines = text.strip().splitlines()
        heads = [line for number, line in enumerate(lines) if not number or "://" in line]
        wiki = any("/wiki/" in line for line in heads)
        found = (label for line in heads if not wiki for label in titles_and_links.labels(line))
        return self.leak(source, text) or self.echo(source, found, text, queries)

    def _exposure(self, leak: Leak | None, source: str, text: str) -> list[CaughtText]:
        if leak is None:
            return []
        quote = f"{source[:200]} holds {leak.quote}".encode(errors="replace").decode()
        finding = Finding(kind="exposure", signal=leak.signal, blocked=self.withholds, quote=quote)
        return [
            CaughtText(finding, text[:MAX_KEPT].encode(errors="replace").decode(), source[:200])
        ]
