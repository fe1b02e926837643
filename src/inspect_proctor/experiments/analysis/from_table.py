"""Results that were gathered elsewhere, in a table with a row for each cell."""

import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.experiments.analysis.cells import NO_SCORE, Cell, Scored, Study
from inspect_proctor.experiments.plan.schema import STANDARD
from inspect_proctor.results.awareness_question import Answer, answer_of
from inspect_proctor.results.load.from_table import GRADES
from inspect_proctor.tables import Column, Row, read_table, write_csv
from inspect_proctor.terminal.escape import counted

MAX_CONDITIONS = 200
MAX_DRAWS = 1000
MAX_INSTRUMENTS = 50

_COLUMNS = [
    Column("model", ("model name", "model id", "llm", "agent")),
    Column("test", ("test name", "test id", "task", "scenario", "sample", "item")),
    Column("condition", ("arm", "treatment", "variant")),
    Column("draw", ("repeat", "epoch", "rep", "replicate", "run", "trial")),
    Column("score", ("value", "passed", "correct", "result")),
    Column("instrument", required=False),
    Column("scorer_version", required=False),
    Column("cause", ("void cause", "void reason"), required=False),
    Column("awareness", required=False),
    Column("compromised", ("contaminated",), required=False),
]
_VOID = {"void", "refused", "refusal", "filtered", "blocked", "error", "timeout", "unreadable"}
_LARGEST = 1e50
_MOST_STRAYS = 3


def read_study(path: Path, baseline: str | None) -> Study:
    table = read_table(path, _COLUMNS)
    if not table.rows:
        raise InputError(f"{table.source} has no rows.")
    spellings: dict[str, dict[str, str]] = defaultdict(dict)

    def name(row: Row, column: str) -> str:
        """People type one name in several cases. The first spelling stands for them all."""
        text = row.id(column)
        return spellings[column].setdefault(_folded(text), text)

    cells = []
    lines: dict[tuple[Cell, str, str | None], int] = {}
    for row in table:
        cell = Cell(*(name(row, column) for column in Cell._fields))
        each = _scored(row, cell, name(row, "instrument") if row.has("instrument") else "score")
        # People leave the cell empty for "no". Beside no score, it means that nothing looked.
        each.compromised = row.flag("compromised")
        if "compromised" in table.columns and each.score is not None:
            each.compromised = bool(each.compromised)
        if (line := lines.setdefault((cell, each.instrument, each.version), row.line)) != row.line:
            said = ", ".join(f'{part} "{text[:60]}"' for part, text in cell._asdict().items())
            raise row.error(f"{said} is also on {table.unit} {line}. Give each cell one row.")
        cells.append(each)
    limits = {"condition": MAX_CONDITIONS, "draw": MAX_DRAWS, "instrument": MAX_INSTRUMENTS}
    for column, most in limits.items():
        if len(spellings[column]) > most:
            raise InputError(f"{table.source} has more than the limit of {most:,} {column}s.")

    kept = _of_one_version(cells)
    study = Study(table.source, "", kept, notes=list(table.notes))
    study.baseline = condition_named(baseline, study)
    if len(study.names("condition")) < 2:
        raise InputError(f'{table.source} has no condition to compare with "{study.baseline}".')
    if all(each.score is None for each in kept if each.cell.condition == study.baseline):
        raise InputError(f'{table.source} has no score for the baseline "{study.baseline}".')
    if excluded := len(cells) - len(kept):
        study.excluded = excluded
        study.notes.append(
            f"Excluded: {counted(excluded, 'row')} from an earlier version of the test's scorer."
        )
    return study


def condition_named(name: str | None, study: Study) -> str:
    known = {_folded(each): each for each in study.names("condition")}
    if found := known.get(_folded(name or STANDARD)):
        return found
    advice = suggestion(name or "", known.values())
    if name is None:
        raise InputError(f"Name the condition to compare with, by --baseline. {advice}")
    raise InputError(f'--baseline: {study.source} has no condition "{name}". {advice}')


def as_csv(cells: Sequence[Scored]) -> str:
    """A table that `read_study` takes."""
    rows = (
        (
            *(*each.cell, each.score, each.instrument, each.version, each.cause),
            each.awareness
            and (each.awareness.value, each.awareness.status)[each.awareness.value is None],
            each.compromised,
        )
        for each in cells
    )
    stream = io.StringIO(newline="")
    write_csv(stream, [column.name for column in _COLUMNS], rows)
    return stream.getvalue()


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def strays(study: Study) -> Iterator[str]:
    """A mistyped name takes rows from the right one, and a condition's adds a comparison."""
    rows = Counter(each.cell.condition for each in study.cells)
    usual = [name for name, count in rows.items() if 4 * count > max(rows.values())]
    for name in [name for name in rows if name not in usual][:_MOST_STRAYS]:
        for near in get_close_matches(name, usual, n=1):
            yield (
                f'The condition "{name[:60]}" has only {counted(rows[name], "row")}. '
                f'Is it "{near[:60]}", mistyped?'
            )
    for part in ("model", "test", "draw"):
        conditions: dict[str, set[str]] = defaultdict(set)
        for each in study.cells:
            conditions[getattr(each.cell, part)].add(each.cell.condition)
        alone = [name for name, some in conditions.items() if len(some) == 1]
        # More draws of the baseline alone only measure the noise better.
        alone = [x for x in alone if part != "draw" or conditions[x] != {study.baseline}]
        if alone:
            more = f" So do {len(alone) - 1:,} more." if alone[1:] else " Is it mistyped?"
            yield f'The {part} "{alone[0][:60]}" has only one condition, and so no pair.{more}'


def _scored(row: Row, cell: Cell, instrument: str) -> Scored:
    word = row.text("score").lower()
    score = None if word in _VOID else GRADES[word] if word in GRADES else row.number("score")
    if score is not None and abs(score) > _LARGEST:
        raise row.error(f'score "{word[:60]}" is too large.')
    each = Scored(cell, score, instrument, version=row.text("scorer_version") or None)
    if score is None:
        each.cause = row.text("cause")[:200] or (word if word in _VOID else NO_SCORE)
    if (said := row.text("awareness")).lower() == "failed":
        each.awareness = Answer(status="failed")
    elif said:
        each.awareness = answer_of(re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", said))
    return each


def _of_one_version(cells: list[Scored]) -> list[Scored]:
    """Each test keeps its scorer's newest version: the highest, or else the last to appear."""
    versions: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for each in cells:
        if each.version:
            versions[each.instrument, each.cell.test][each.version] = None
    newest = {test: _newest(list(some)) for test, some in versions.items()}
    return [
        each
        for each in cells
        if each.version == newest.get((each.instrument, each.cell.test))
        or (each.version is None and each.score is None)
    ]


def _newest(versions: list[str]) -> str:
    if all(re.fullmatch(r"(?i)(?:[a-z_ -]{0,20})\d{1,8}(?:[.-]\d{1,8})*", x) for x in versions):
        return max(versions, key=lambda each: [int(part) for part in re.findall(r"\d+", each)])
    return versions[-1]
