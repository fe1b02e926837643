"""Keeps the remembered queries on the driver, so that each worker can learn those of the others.

The censor needs them to recognize an echo: a page that repeats what an earlier trial searched for.
"""

from pathlib import Path

from inspect_proctor.cluster.protocol import NewQueries
from inspect_proctor.leaks.query_store import QueryStore, StoredQuery


class SharedQueries:
    """Holds one file's queries in a list that only grows, so a count says what a worker knows."""

    def __init__(self, file: Path) -> None:
        self.store = QueryStore("", file)
        self._file = file
        self._in_order = self.store.known()

    def add(self, query: StoredQuery) -> None:
        self.store.keep(query)
        self._in_order.append(query)

    def after(self, known_count: int) -> NewQueries:
        """Returns the message for a worker that knows the first `known_count` queries."""
        return NewQueries(self._file, self._in_order[known_count:])
