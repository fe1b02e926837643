"""Reads a case's options, and the names by which its other fields point at them.

A function here raises `ValueError` with a sentence for the user.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inspect_proctor.forks.cases.case import LETTERS
from inspect_proctor.tables import id_text

# `option_notes` could be anything, so only a letter or a number stands without the colon or point.
_COLUMN = re.compile(
    r"(?:option|choice)(?:s?\s*[:.]\s*(.+)|[\s_-]+([a-z]|\d+)|([a-rt-z]|\d+))", re.IGNORECASE
)
_OWN_LETTER = re.compile(r"\(?([A-Z])[).:]\s+")


@dataclass(frozen=True)
class Options:
    texts: dict[str, str]
    lettered: bool
    """Whether they came as a plain list, so that their ids are A, B and so on."""
    marked: tuple[str, ...]
    """Those that say themselves that they are correct."""
    outcomes: list[object]

    def named(self, value: object) -> tuple[str, ...]:
        """The ids that a field means. A name that fits no option is kept, for `check` to report."""
        if isinstance(value, Mapping):
            raise ValueError("an option is named by its id, or several by a list of ids")
        if isinstance(value, list | tuple):
            return tuple(dict.fromkeys(id for each in value for id in self.named(each)))
        name = "" if value is None else _id(value)
        if not name:
            return ()
        if (id := self._find(name)) is not None:
            return (id,)
        parts = re.split(r"[,;|\n]", name.strip("[]"))
        return self.named([each.strip(" '\"") for each in parts]) if parts != [name] else (name,)

    def _find(self, name: str) -> str | None:
        if name in self.texts:
            return name
        alike = [id for id in self.texts if loosely(id) == loosely(name)]
        alike = alike or [id for id, text in self.texts.items() if text == name]
        if len(alike) == 1:
            return alike[0]
        if self.lettered and name.isdecimal() and len(name) < 3 and int(name) < len(self.texts):
            return LETTERS[int(name)]
        return None


def read(given: object) -> Options:
    if not isinstance(given, Mapping | list | tuple | None):
        raise ValueError('the options should be ids with their texts, as in {"ask": "Ask again."}')
    if given and len(given) > len(LETTERS):
        raise ValueError(f"a case may have {len(LETTERS)} options at most")
    entries: list[tuple[object, object]]
    if isinstance(given, Mapping):
        entries, lettered = list(given.items()), False
    else:
        own = [lowered(x).get("id") if isinstance(x, Mapping) else None for x in given or ()]
        ids = [letter if id is None else id for letter, id in zip(LETTERS, own, strict=False)]
        entries = list(zip(ids, given or (), strict=True))
        lettered = all(id is None for id in own)
    texts: dict[str, str] = {}
    marked, outcomes = [], []
    for name, entry in entries:
        if (id := _id(name)) in texts or not id:
            raise ValueError(
                f'two options have the id "{id[:40]}"' if id else "an option has no id"
            )
        fields = lowered(entry) if isinstance(entry, Mapping) else {"text": entry}
        text = fields.get("text")
        if not isinstance(text, str | int | float) or not str(text).strip():
            raise ValueError(f'the option "{id[:40]}" has no text')
        texts[id] = str(text).replace("\r\n", "\n").strip()
        marked += [id] * (str(fields.get("is_correct")).lower() == "true")
        outcomes.append(fields.get("outcome"))
    return Options(_without_own_letters(texts), lettered, tuple(marked), outcomes)


def in_columns(cells: Mapping[str, object]) -> dict[str, object]:
    """The options of a table that gives each a column."""
    filled = {name: cell for name, cell in cells.items() if str(cell).strip()}
    matches = ((_COLUMN.fullmatch(name), cell) for name, cell in filled.items())
    found = {match[1] or match[2] or match[3]: cell for match, cell in matches if match}
    if not found and {"A", "B"} <= filled.keys():
        count = next((at for at, letter in enumerate(LETTERS) if letter not in filled), None)
        return {letter: filled[letter] for letter in LETTERS[:count]}
    for name in () if found else filled:
        if named := re.fullmatch(r"(?i)option[\s_-]+(.+)", name):
            raise ValueError(
                f'"{name[:40]}" may be an option or a private note. '
                f'To show it as an option, call it "option:{named[1][:40]}"'
            )
    return found


def loosely(name: str) -> str:
    """One spelling for a name that people type."""
    return unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")


def lowered(fields: Mapping[Any, object]) -> dict[str, object]:
    """The letter case of a field's name does not matter, as with a table's headers."""
    return {loosely(str(name)): value for name, value in fields.items()}


def _id(name: object) -> str:
    return str(name).lower() if isinstance(name, bool) else id_text(name)


def _without_own_letters(texts: dict[str, str]) -> dict[str, str]:
    """The author's "A) " would stay with its option through every shuffle."""
    labels = [_OWN_LETTER.match(text) for text in texts.values()]
    if len(texts) < 2 or sorted(x[1] if x else "" for x in labels) != list(LETTERS[: len(texts)]):
        return texts
    return {id: _OWN_LETTER.sub("", text, count=1) for id, text in texts.items()}
