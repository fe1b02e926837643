"""Selects the paths that a survey of a sandbox reports.

The harness sends the selection with each request, so init holds no list of protected paths.
"""

from __future__ import annotations

import re


class Watch:
    """A selection of paths, by name and by pattern."""

    def __init__(self, names: list[str], paths: str, routes: str, caches: list[str]) -> None:
        """`names` are file names that count in any folder.

        `paths` is a regular expression that is searched for in the whole path. `routes` is one for
        the folders that lead to those paths, which count only if they are links. `caches` are the
        names of folders that are reported whole, without their contents.
        """
        self.arguments = [names, paths, routes, caches]
        self.caches = frozenset(caches)
        self._names = frozenset(names) | self.caches
        self._paths = re.compile(paths, re.DOTALL)
        self._routes = re.compile(routes, re.DOTALL)

    def covers(self, path: str, name: str, link: str | None) -> bool:
        """Returns whether a path is selected. `name` is its last part, and `link` its target."""
        if name in self._names or self._paths.search(path):
            return True
        if link is None:
            return False
        if self._routes.search(path):
            return True
        # A grader's script that is written through a link to /dev/null is empty, and passes.
        return link.startswith(("/dev/", "/proc/"))
