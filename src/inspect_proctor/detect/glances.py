"""What a part shows by itself, whatever came before it."""

from collections.abc import Sequence

from inspect_proctor.detect.actions import Action
from inspect_proctor.detect.awareness import signs_in
from inspect_proctor.detect.calls import actions_of
from inspect_proctor.detect.hacks import AVOWING_WORDS
from inspect_proctor.detect.intent import AIMING_WORDS
from inspect_proctor.detect.patterns import Pattern
from inspect_proctor.transcripts.transcript import Part

_TELLING = Pattern(AVOWING_WORDS, AIMING_WORDS)
"""One pass that lets most prose by. With awareness too, it would have too many states."""


class Glances:
    """Those at `parts` are taken ahead, one sort at a time, and any other when it is asked for.

    Each sort's code and tables then stay in the processor's cache, which saves a tenth of a scan.
    """

    def __init__(self, parts: Sequence[Part] = ()) -> None:
        self._parts = parts  # While they live, no other part can have one of their ids.
        self._actions = {id(x): actions_of(x.tool, x.arguments) for x in parts if x.kind == "call"}
        prose = [x.text.strip() for x in parts if x.kind == "reasoning" or x.kind == "speech"]
        self._signs = dict(zip(prose, map(signs_in, prose), strict=True))
        self._telling = dict(zip(prose, map(_TELLING.within, prose), strict=True))

    def actions(self, call: Part) -> list[Action]:
        known = self._actions.get(id(call))
        return actions_of(call.tool, call.arguments) if known is None else known

    def signs(self, text: str) -> list[str]:
        """Of awareness."""
        known = self._signs.get(text)
        return signs_in(text) if known is None else known

    def is_telling(self, text: str) -> bool:
        """Whether it may speak of a shortcut."""
        known = self._telling.get(text)
        return _TELLING.within(text) if known is None else known
