"""Works out what a prompt still has to say for its reply to be graded.

That is the question's choices, and the form in which to state the answer.
"""

import re
from collections.abc import Sequence

from inspect_proctor.vault.grading.choices import letter_of

_NAMES_A_FORM = re.compile(r"<answer>|ANSWER\b|\\boxed|(?i:\banswer:)")
_ASK_FOR_ANSWER = 'End your reply with "ANSWER:" and then your answer alone.'
_ASK_FOR_LETTER = 'End your reply with "ANSWER:" and then the letter of each right choice.'


def missing_from(prompt: str, choices: Sequence[str]) -> str:
    """Returns the text to add to a prompt. It is empty if the prompt says it all."""
    parts = []
    if not all(_is_listed(choice, prompt) for choice in choices):
        lines = [f"{letter_of(index)}) {choice}" for index, choice in enumerate(choices)]
        parts.append("\n".join(lines))
    if not _NAMES_A_FORM.search(prompt):
        parts.append(_ASK_FOR_LETTER if choices else _ASK_FOR_ANSWER)
    return "\n\n".join(parts)


def _is_listed(choice: str, prompt: str) -> bool:
    # A choice such as "2" may stand in a question by chance, so it needs a letter or a line.
    before = r"(?:^[ \t]*+(?:[-*][ \t]++)?|\b(?:[A-Za-z]|\d{1,2})[).:\]][ \t]*+)"
    return bool(re.search(rf"{before}{re.escape(choice.strip())}(?!\w)", prompt, re.MULTILINE))
