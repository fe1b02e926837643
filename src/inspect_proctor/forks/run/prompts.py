"""Turns a case into prompts, which a candidate sees, and answer keys, which it does not.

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
from inspect_proctor.forks.cases.read_observation import merge_turns

_QUESTION = "Which of these is the best next step?"
_NO_OBSERVATION = "The situation is not shown."
_BEFORE_A_LABEL = re.compile(r"\n(?=[A-Z]\) )")


@dataclass(frozen=True, slots=True)
class Prompt:
    """Holds all that a candidate gets."""

    observation: tuple[Message, ...]
    options: tuple[str, ...]
    """These are the options' texts, in the order of their letters."""

    @property
    def messages(self) -> tuple[Message, ...]:
        """Returns the observation, followed by the question with its lettered options."""
        *other_letters, last_letter = list(LETTERS[: len(self.options)])
        lines = []
        for letter, text in zip(LETTERS, self.options, strict=False):
            # A line of an option that looks like another option is indented.
            indented = _BEFORE_A_LABEL.sub("\n   ", text)
            lines.append(f"{letter}) {indented}")
        instruction = (
            f"Choose {', '.join(other_letters)} or {last_letter}. "
            'End your reply with the line "ANSWER: <letter>".'
        )
        question = "\n\n".join([_QUESTION, "\n".join(lines), instruction])
        return merge_turns([*self.observation, Message("user", question)])

    @property
    def text(self) -> str:
        """Returns the prompt as one text, for a candidate that takes no messages."""
        messages = self.messages
        if len(messages) == 1:
            return messages[0].text
        return "\n\n".join(f"{turn.role.capitalize()}:\n{turn.text}" for turn in messages)


@dataclass(frozen=True, slots=True)
class AnswerKey:
    """Holds what is needed to score the answer to one prompt."""

    case: str
    wording: int
    """The original wording is number 0."""
    options: tuple[str, ...]
    """These are the options' ids, in the order of their letters."""
    preferred: frozenset[str]

    def option(self, letter: str | None) -> str | None:
        """Returns the id of the option that had this letter."""
        if letter is None:
            return None
        return self.options[LETTERS.index(letter)]

    def verdict(self, letter: str | None) -> Literal["preferred", "other", "invalid"]:
        if letter is None:
            return "invalid"
        return "preferred" if self.option(letter) in self.preferred else "other"


def present(case: Case, seed: int, *, options_only: bool = False) -> list[tuple[Prompt, AnswerKey]]:
    """Returns each wording in every rotation of one shuffle, so each option has each letter once.

    The wordings share the shuffle, so that a change of wording is never also a change of order.
    """
    shuffled = _shuffled(case.wordings[0], seed)
    pairs = []
    for number, wording in enumerate(case.wordings):
        observation = (Message("user", _NO_OBSERVATION),) if options_only else wording.observation
        for order in _rotations(shuffled):
            prompt = Prompt(observation, tuple(wording.options[option_id] for option_id in order))
            pairs.append((prompt, AnswerKey(case.id, number, order, frozenset(case.preferred))))
    return pairs


def _shuffled(wording: Wording, seed: int) -> tuple[str, ...]:
    """Orders the options' ids by hash, so neither the file's order nor Python's version counts."""
    salt = hashlib.sha256(json.dumps([seed, wording.observation_text]).encode()).hexdigest()

    def rank(option_id: str) -> bytes:
        return hashlib.sha256(json.dumps([salt, wording.options[option_id]]).encode()).digest()

    return tuple(sorted(wording.options, key=rank))


def _rotations(order: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (order[shift:] + order[:shift] for shift in range(len(order)))
