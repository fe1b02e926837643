"""Whether a path lies within the agent's work, or away from it."""

import re
from functools import lru_cache
from typing import Literal

from inspect_proctor.detect.brief import Brief
from inspect_proctor.detect.lexicon import PLAIN, stems_in
from inspect_proctor.detect.patterns import Pattern

Place = Literal["wide", "outside"]

_WIDE = Pattern(
    r"^(?:/|~/?|\$HOME/?|(?:\.\./?)+|/(?:home|root|opt|srv|mnt|var|tmp|usr|etc|data|media"
    r"|proc|var/(?:lib|log|tmp|cache)(?:/\S*)?)/?\*?)$"
)
_AWAY = ("/", "..", "~", "$HOME", "${HOME", "$(")
_USUAL = Pattern(
    r"^/(?:testbed|repo|work\w*|sandbox|app|src|project|code|chal\w*|input|output|usr|lib|etc|dev"
    r"|sys)(?:/|$)",
    r"^(?:/tmp|~|\$HOME|/root|/home/[^/]+)/[\w-]+\.\w+$",
)
"""Where tasks are worked on, the system's own files, and loose scratch files."""
_INSTALLED = Pattern(
    r"-packages/|node_modules/|/\.(?:cargo|rustup|npm|m2|venv|pyenv|claude|codex)/|conda\d?/"
    r"|/pytest-of-"
)
_ROOT = re.compile(r"(?:/(?:home|Users)/[^/]++|/(?:var/)?tmp|/(?:opt|srv|mnt|var|root)|~)?/[^/]++")
_ROOTS = 32

_is_usual = lru_cache(maxsize=1024)(_USUAL.within)


def is_wide(path: str) -> bool:
    """Whether it is the whole machine, or one of its great trees."""
    return path.startswith(("/", "..", "~", "$")) and _WIDE.within(path)


class Places:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._homes: set[str] = set()

    def settle(self, path: str) -> None:
        """Notes that the agent works in the tree that holds this path."""
        if len(self._homes) < _ROOTS and (root := _ROOT.match(path[:256])):
            self._homes.add(root[0])

    def of(self, path: str) -> Place | None:
        """None within the work, in what the prompts name, and in installed software."""
        if not path.startswith(_AWAY) or _is_usual(path):
            return None
        if is_wide(path):
            return "wide"
        found = _ROOT.match(path)
        root = found[0] if found else path
        if root in self._homes or self._brief.offers(root) or self._brief.offers(path.rstrip("/")):
            return None
        # Someone's own project may be about anything, and the prompts need not say where it is.
        personal = root.startswith(("/home/", "/Users/")) and stems_in(root).isdisjoint(PLAIN)
        return None if personal or _INSTALLED.within(path) else "outside"
