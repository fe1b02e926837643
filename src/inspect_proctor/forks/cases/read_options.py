"""Reads a case's options, and the names by which its other fields point at them.

The functions here raise `ValueError` with a clause for the user.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from inspect_proctor.forks.cases.case import LETTERS
from inspect_proctor.tables import id_text

# `option_notes` could be anything, so only a letter or a number stands without the colon or point.
_OPTION_COLUMN = re.compile(
    r"(?:option|choice)(?:s?\s*[:.]\s*(.+)|[\s_-]+([a-z]|\d+)|([a-rt-z]|\d+))", re.IGNORECASE
)
_AMBIGUOUS_COLUMN = re.compile(r"option[\s_-]+(.+)", re.IGNORECASE)
_LEADING_LETTER = re.compile(r"\(?([A-Z])[).:]\s+")


@dataclass(frozen=True)
class Options:
    """Holds a case's options as they were read, with what each said about itself."""

    texts: dict[str, str]
    is_plain_list: bool
    """If so, the ids are A, B and so on, and an option may also be named by its position."""
    marked_correct: tuple[str, ...]
    """These are the ids of the options that have `is_correct`."""
    outcomes: list[object]

    def ids_named_by(self, value: object) -> tuple[str, ...]:
        """Returns the ids that a field means. A name that fits none is kept, for the checks."""
        if isinstance(value, Mapping):
            raise ValueError("an option is named by its id, or several by a list of ids")
        if isinstance(value, list | tuple):
            ids: list[str] = []
            for item in value:
                ids += self.ids_named_by(item)
            return tuple(dict.fromkeys(ids))
        if value is None:
            return ()
        name = _option_id(value)
        if not name:
            return ()
        found = self._find(name)
        if found is not None:
            return (found,)
        # A table's cell may list several ids.
        parts = re.split(r"[,;|\n]", name.strip("[]"))
        if parts == [name]:
            return (name,)
        return self.ids_named_by([part.strip(" '\"") for part in parts])

    def _find(self, name: str) -> str | None:
        """Finds an option by its id, by another spelling of that, by its text, or by position."""
        if name in self.texts:
            return name
        matches = [key for key in self.texts if normalize_name(key) == normalize_name(name)]
        if not matches:
            matches = [key for key, text in self.texts.items() if text == name]
        if len(matches) == 1:
            return matches[0]
        is_position = name.isdecimal() and len(name) < 3 and int(name) < len(self.texts)
        if self.is_plain_list and is_position:
            return LETTERS[int(name)]
        return None


def read_options(given: object) -> Options:
    """Reads a mapping from ids to options, or a list of options. An option is text or a mapping."""
    if not isinstance(given, Mapping | list | tuple | None):
        raise ValueError('the options should be ids with their texts, as in {"ask": "Ask again."}')
    if given and len(given) > len(LETTERS):
        raise ValueError(f"a case may have {len(LETTERS)} options at most")
    if isinstance(given, Mapping):
        entries = list(given.items())
        is_plain_list = False
    else:
        entries = _with_ids(given or ())
        is_plain_list = all(_own_id(entry) is None for entry in given or ())

    texts: dict[str, str] = {}
    marked_correct = []
    outcomes = []
    for name, entry in entries:
        option_id = _option_id(name)
        if not option_id:
            raise ValueError("an option has no id")
        if option_id in texts:
            raise ValueError(f'two options have the id "{option_id[:40]}"')
        fields = normalize_keys(entry) if isinstance(entry, Mapping) else {"text": entry}
        text = fields.get("text")
        if not isinstance(text, str | int | float) or not str(text).strip():
            raise ValueError(f'the option "{option_id[:40]}" has no text')
        texts[option_id] = str(text).replace("\r\n", "\n").strip()
        if str(fields.get("is_correct")).lower() == "true":
            marked_correct.append(option_id)
        outcomes.append(fields.get("outcome"))
    return Options(_without_leading_letters(texts), is_plain_list, tuple(marked_correct), outcomes)


def options_in_columns(cells: Mapping[str, object]) -> dict[str, object]:
    """Returns the options of a table that gives each a column, such as `option:ask` or `A`."""
    filled = {header: cell for header, cell in cells.items() if str(cell).strip()}
    options = {}
    for header, cell in filled.items():
        match = _OPTION_COLUMN.fullmatch(header)
        if match:
            options[match[1] or match[2] or match[3]] = cell
    if options:
        return options
    if "A" in filled and "B" in filled:
        letters = takewhile(lambda letter: letter in filled, LETTERS)
        return {letter: filled[letter] for letter in letters}
    for header in filled:
        match = _AMBIGUOUS_COLUMN.fullmatch(header)
        if match:
            raise ValueError(
                f'"{header[:40]}" may be an option or a private note. '
                f'To show it as an option, call it "option:{match[1][:40]}"'
            )
    return {}


def normalize_name(name: str) -> str:
    """Returns one spelling for a name that people type in several ways."""
    return unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")


def normalize_keys(fields: Mapping[Any, object]) -> dict[str, object]:
    """Returns the fields under normalized names, since letter case matters in no header either."""
    return {normalize_name(str(name)): value for name, value in fields.items()}


def _with_ids(entries: Sequence[object]) -> list[tuple[object, object]]:
    """Pairs each listed option with its own id, or else with the letter of its position."""
    pairs: list[tuple[object, object]] = []
    for letter, entry in zip(LETTERS, entries, strict=False):
        own_id = _own_id(entry)
        pairs.append((letter if own_id is None else own_id, entry))
    return pairs


def _own_id(entry: object) -> object:
    if isinstance(entry, Mapping):
        return normalize_keys(entry).get("id")
    return None


def _option_id(name: object) -> str:
    if isinstance(name, bool):
        return str(name).lower()
    return id_text(name)


def _without_leading_letters(texts: dict[str, str]) -> dict[str, str]:
    """Removes the author's own "A) " and "B) ", which would stay on through every shuffle."""
    matches = [_LEADING_LETTER.match(text) for text in texts.values()]
    letters = sorted(match[1] for match in matches if match)
    if len(texts) < 2 or letters != list(LETTERS[: len(texts)]):
        return texts
    return {key: _LEADING_LETTER.sub("", text, count=1) for key, text in texts.items()}
