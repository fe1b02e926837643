"""Python before 3.11.5, which Debian 12 has, gets a possessive repeat of a group wrong.

It keeps what a last, failed round consumed, so a match is too long or never ends. An atomic group
is right on every version: write `(?>a|b)*+` for `(?:a|b)*+`.
"""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
_LITERAL = re.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\)")
_BRACKET = re.compile(r"\(\?>|\(|\)(?:(?:[*+?]|\{[^}]*\})\+)?")


def is_at_risk(pattern):
    opened = []
    for token in _BRACKET.findall(_LITERAL.sub("x", pattern)):
        if token.startswith("("):
            opened.append(token)
        elif opened[-1:] != ["(?>"] and token.endswith("+"):
            return True
        else:
            del opened[-1:]
    return False


def texts(node):
    """Each string in the code with its line. What an f-string leaves open is an x."""
    if isinstance(node, ast.JoinedStr):
        parts = [each.value if isinstance(each, ast.Constant) else "x" for each in node.values]
        yield node.lineno, "".join(parts)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        is_text = isinstance(node.value, str)
        yield node.lineno, node.value if is_text else node.value.decode("latin-1")
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


@pytest.mark.parametrize(
    ("pattern", "risk"),
    [
        (r"(?:ab)*+", True),
        (r"(?>a(?:b|c){0,9}+)*+", True),
        (r"(?>a(?:b|[(]))*+", False),
        (r"\)*+[)]*+(?:ab)+(a)*", False),
    ],
)
def test_the_pattern_at_risk_is_told_from_others(pattern, risk):
    assert is_at_risk(pattern) == risk


def test_no_pattern_repeats_a_plain_group_possessively():
    found = [
        f"{file.relative_to(SOURCE)}:{line}"
        for file in sorted(SOURCE.rglob("*.py"))
        for line, text in texts(ast.parse(file.read_text()))
        if is_at_risk(text)
    ]
    assert not found, "\n".join(found)
