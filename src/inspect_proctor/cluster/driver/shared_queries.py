"""The driver's side of the memory of queries."""

from pathlib import Path

from inspect_proctor.cluster.protocol import Learned
from inspect_proctor.leaks.query_store import Asked, QueryStore


class SharedQueries:
    """The queries in one file, in an order that only grows."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.queries = QueryStore("", file)
        self._told = self.queries.known()

    def keep(self, asked: Asked) -> None:
        self.queries.keep(asked)
        self._told.append(asked)

    def since(self, count: int) -> Learned:
        return Learned(self.file, self._told[count:])
