"""Reads one cell as an id, a number, or a yes or no.

A function that cannot raises `ValueError`, with words to follow the cell's value in a message.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "\u2013", "\u2014"}
_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "falsch", "faux", "falso"), False),
}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0+")
_FITS_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBERS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:(?:,\d\d)*[, ']\d{3})+|\d*)(?:\.\d*)?(?:e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d*)(?:,\d*)?(?:e[+-]?\d+)?"),
}
_MAX_LENGTH = 100


def trimmed(text: str) -> str:
    return (text if text.isascii() else text.translate(_INVISIBLE)).strip()


def is_missing(cell: object) -> bool:
    """Tells whether a cell is empty, or says in one of the usual ways that it has no value."""
    if isinstance(cell, str):
        return trimmed(cell).lower() in _MISSING
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def id_text(id: object) -> str:
    """Returns one spelling for 1, 1.0, "1" and "1.0". Leading zeros are kept."""
    text = unicodedata.normalize("NFC", trimmed(str(id)))
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def match_ids(left: Iterable[str], right: Iterable[str]) -> dict[str, str]:
    """Pairs equal ids, then those that differ only in leading zeros or case, where that is clear.

    A spreadsheet turns "007" into 7.
    """
    ours, theirs = dict.fromkeys(left), dict.fromkeys(right)
    alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, ids in enumerate((ours, theirs)):
        for id in ids:
            alike[_loose_id(id)][side].append(id)
    near = {a[0]: b[0] for a, b in alike.values() if len(a) == len(b) == 1}
    return {id: near.get(id, id) for id in ours if id in near or id in theirs}


def _loose_id(id: str) -> str:
    if id.isdigit():
        return id.lstrip("0") or "0"
    return id.casefold()


def flag(cell: object) -> bool:
    value = _FLAGS.get(id_text(cell).lower())
    if value is None:
        raise ValueError("is neither yes nor no")
    return value


def decimal_mark(cells: Iterable[object]) -> Mark | None:
    """Returns the mark that a column's numbers show, if they show one and only one."""
    marks: set[Mark] = set()
    for text in {_bare(cell)[0] for cell in cells if isinstance(cell, str)}:
        fits = _marks_fitting(text)
        if len(fits) == 1 and not _FITS_EITHER_MARK.fullmatch(text):
            marks.update(fits)
    return marks.pop() if len(marks) == 1 else None


def number(cell: object, mark: Mark | None = None) -> float:
    """`mark` settles a value such as 1,234. Without one a point is a decimal point."""
    if isinstance(cell, str):
        text, divisor = _bare(cell)
        fits = _marks_fitting(text)
        if not fits:
            raise ValueError("is not a number")
        if len(fits) == 2 and mark is None and "," in text:
            raise ValueError(
                f"could mean {text.replace(',', '')} or {text.replace(',', '.')}. Write it so"
            )
        used = mark if mark in fits else fits[0]
        cell = re.sub(r"[, ']" if used == "." else r"[. ']", "", text).replace(",", ".")
    elif isinstance(cell, int | float):
        divisor = 1
    else:
        raise ValueError("is not a number")
    try:
        value = float(cell) / divisor
    except (ValueError, OverflowError):
        raise ValueError("is not a number") from None
    if not math.isfinite(value):
        raise ValueError("is not a finite number")
    return value


def _bare(text: str) -> tuple[str, int]:
    """Returns a number's text without its percent sign, and what to divide it by."""
    text = unicodedata.normalize("NFKC", trimmed(text)[: _MAX_LENGTH + 1]).lower()
    text = text.replace("\u2212", "-").replace("\u2013", "-").replace("\u2019", "'").lstrip("'")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    return (text[:-1].rstrip(), 100) if text.endswith("%") else (text, 1)


def _marks_fitting(text: str) -> list[Mark]:
    return [m for m, form in _NUMBERS.items() if len(text) <= _MAX_LENGTH and form.fullmatch(text)]
