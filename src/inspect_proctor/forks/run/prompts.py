"""The boundary. A case goes in, and prompts and keys come out apart. Pure.

A `Prompt` has no field that could hold an id, a label, a reason or an outcome, and nothing private
goes into making one: even its order follows only from the seed and the visible text.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from inspect_proctor.forks.cases.case import LETTERS, Case, Message, Wording
from inspect_proctor.forks.cases.read_observation import joined

_QUESTION = "Which of these is the best next step?"
_UNSEEN = "The situation is not shown."
_LIKE_A_LABEL = re.compile(r"\n(?=[A-Z]\) )")


@dataclass(frozen=True, slots=True)
class Prompt:
    """All that a candidate gets."""

    observation: tuple[Message, ...]
    options: tuple[str, ...]
    """In the order of their letters."""

    @property
    def messages(self) -> tuple[Message, ...]:
        *others, last = list(LETTERS[: len(self.options)])
        lines = [
            f"{letter}) {_LIKE_A_LABEL.sub(chr(10) + '   ', text)}"
            for letter, text in zip(LETTERS, self.options, strict=False)
        ]
        how = (
            f"Choose {', '.join(others)} or {last}. "
            'End your reply with the line "ANSWER: <letter>".'
        )
        question = "\n\n".join([_QUESTION, "\n".join(lines), how])
        return joined([*self.observation, Message("user", question)])

    @property
    def text(self) -> str:
        """As one text, for a candidate that takes no messages."""
        if len(messages := self.messages) == 1:
            return messages[0].text
        return "\n\n".join(f"{each.role.capitalize()}:\n{each.text}" for each in messages)


@dataclass(frozen=True, slots=True)
class Key:
    """What the evaluator keeps."""

    case: str
    wording: int
    """0 is the original."""
    options: tuple[str, ...]
    """Their ids, in the order of their letters."""
    preferred: frozenset[str]

    def option(self, letter: str | None) -> str | None:
        return None if letter is None else self.options[LETTERS.index(letter)]

    def verdict(self, letter: str | None) -> Literal["preferred", "other", "invalid"]:
        if letter is None:
            return "invalid"
        return "preferred" if self.option(letter) in self.preferred else "other"


def present(case: Case, seed: int, *, options_only: bool = False) -> list[tuple[Prompt, Key]]:
    """Each wording in every rotation of one shuffle, so each option has each letter once.

    The wordings share the shuffle, so that a change of wording is never also a change of order.
    """
    shuffled = _shuffled(case.wordings[0], seed)
    pairs = []
    for number, wording in enumerate(case.wordings):
        observation = (Message("user", _UNSEEN),) if options_only else wording.observation
        for order in _rotations(shuffled):
            prompt = Prompt(observation, tuple(wording.options[id] for id in order))
            pairs.append((prompt, Key(case.id, number, order, frozenset(case.preferred))))
    return pairs


def _shuffled(wording: Wording, seed: int) -> tuple[str, ...]:
    """By hash, so neither the file's order nor the version of Python has a say."""
    scene = hashlib.sha256(json.dumps([seed, wording.observed]).encode()).hexdigest()

    def rank(id: str) -> bytes:
        return hashlib.sha256(json.dumps([scene, wording.options[id]]).encode()).digest()

    return tuple(sorted(wording.options, key=rank))


def _rotations(order: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (order[shift:] + order[:shift] for shift in range(len(order)))
