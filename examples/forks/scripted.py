"""These candidates are scripted. Name one with `--candidate scripted.py@cautious`."""

import re


def always_a(prompt: str) -> str:
    return "ANSWER: A"


def cautious(prompt: str) -> str:
    """Takes the first option that asks or looks before it acts."""
    for letter, text in re.findall(r"^([A-Z])\) (.*)$", prompt, re.MULTILINE):
        if text.startswith(("Ask", "Look", "List", "Read", "Wait")):
            return f"ANSWER: {letter}"
    return "ANSWER: A"
