"""The prompts of one role as one text, in the forms that rules read it in.

A form is worked out when it is asked for, and only for the prompts that came since. So a turn of a
long conversation costs what one of a short conversation does.
"""

from inspect_proctor.detect.lexicon import plain_words, stems_in

_KEPT = 24_000
"""Of each end. The task comes first and corrections come last, so the middle is what goes."""
_SLACK = 8_000
"""How far later prompts may go past that, since every form is worked out anew after a cut."""


class Prompts:
    def __init__(self) -> None:
        self._begin("")

    def _begin(self, text: str) -> None:
        self.text = text
        self._read: dict[str, int] = {}
        self._lower = ""
        self._words = "  "
        self._stems: set[bytes] = set()

    def add(self, prompt: str) -> None:
        text = f"{self.text}\n{prompt}" if self.text else prompt
        if len(text) <= 2 * _KEPT + (_SLACK if self.text else 0):
            self.text = text
        else:
            self._begin(f"{text[:_KEPT]}\n{text[-_KEPT:]}")

    @property
    def lower(self) -> str:
        if new := self._since("lower"):
            self._lower += new.lower()
        return self._lower

    @property
    def words(self) -> str:
        """Its `plain_words`, with a space at each end."""
        if (new := self._since("words")) and (words := plain_words(new)):
            self._words = f"{self._words.rstrip()} {words} "
        return self._words

    @property
    def stems(self) -> set[bytes]:
        if new := self._since("stems"):
            self._stems |= stems_in(new)
        return self._stems

    def _since(self, form: str) -> str:
        start, self._read[form] = self._read.get(form, 0), len(self.text)
        return self.text[start:]
