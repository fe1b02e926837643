"""Reads a study from a table with a row for each cell, and writes an experiment's own table."""

import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.experiments.analysis.cells import NO_SCORE, Cell, CellResult, Study
from inspect_proctor.experiments.plan.schema import STANDARD
from inspect_proctor.results.awareness_question import Answer, answer_of
from inspect_proctor.results.load.from_table import GRADES
from inspect_proctor.tables import Column, Row, Table, read_table, write_csv
from inspect_proctor.terminal.plurals import counted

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
    Column("from_vault", required=False),
]
_VOID_WORDS = {
    "void",
    "refused",
    "refusal",
    "filtered",
    "blocked",
    "error",
    "timeout",
    "unreadable",
}
_MAX_SCORE = 1e50
_MAX_RARE_CONDITIONS_SHOWN = 3
_NUMBERED_VERSION = re.compile(r"(?i)(?:[a-z_ -]{0,20})\d{1,8}(?:[.-]\d{1,8})*")
_DECIMAL_COMMA = re.compile(r"^(\d+),(\d\d?)$")


class _Spellings:
    """People type one name in several cases. The first spelling stands for them all."""

    def __init__(self) -> None:
        self.by_column: dict[str, dict[str, str]] = defaultdict(dict)

    def name_in(self, row: Row, column: str) -> str:
        text = row.id(column)
        return self.by_column[column].setdefault(_normalized(text), text)


def read_study(path: Path, baseline: str | None) -> Study:
    """Reads a table as a study. With no `baseline`, the condition "standard" is the baseline."""
    table = read_table(path, _COLUMNS)
    if not table.rows:
        raise InputError(f"{table.source} has no rows.")
    results = _read_rows(table)
    kept = _of_newest_versions(results)
    study = Study(source=table.source, baseline="", cells=kept, notes=list(table.notes))
    study.private = any(row.flag("from_vault") for row in table)
    study.baseline = condition_named(baseline, study)
    if len(study.names("condition")) < 2:
        raise InputError(f'{table.source} has no condition to compare with "{study.baseline}".')
    if all(result.score is None for result in kept if result.cell.condition == study.baseline):
        raise InputError(f'{table.source} has no score for the baseline "{study.baseline}".')
    study.excluded = len(results) - len(kept)
    if study.excluded:
        rows = counted(study.excluded, "row")
        study.notes.append(f"Excluded: {rows} from an earlier version of the test's scorer.")
    return study


def condition_named(name: str | None, study: Study) -> str:
    """Returns the study's own spelling of a baseline's name, or raises `InputError`."""
    known = {_normalized(condition): condition for condition in study.names("condition")}
    condition = known.get(_normalized(name or STANDARD))
    if condition:
        return condition
    advice = suggestion(name or "", known.values())
    if name is None:
        raise InputError(f"Name the condition to compare with, by --baseline. {advice}")
    raise InputError(f'--baseline: {study.source} has no condition "{name}". {advice}')


def as_csv(study: Study) -> str:
    """Returns the cells as a table that `read_study` takes. A private study's copy stays so."""
    rows = (
        (
            *result.cell,
            result.score,
            result.instrument,
            result.version,
            result.cause,
            _awareness_cell(result.awareness),
            result.compromised,
            study.private,
        )
        for result in study.cells
    )
    stream = io.StringIO(newline="")
    write_csv(stream, [column.name for column in _COLUMNS], rows)
    return stream.getvalue()


def mistyped_name_warnings(study: Study) -> Iterator[str]:
    """A mistyped name takes rows from the right one, and a condition's adds a comparison."""
    yield from _rare_condition_warnings(study)
    for part in ("model", "test", "draw"):
        names = _names_with_one_condition(study, part)
        if not names:
            continue
        warning = f'The {part} "{names[0][:60]}" has only one condition, and so no pair.'
        if len(names) > 1:
            yield f"{warning} So do {len(names) - 1:,} more."
        else:
            yield f"{warning} Is it mistyped?"


def _rare_condition_warnings(study: Study) -> Iterator[str]:
    """Warns of a condition that has few rows, and a name like that of one with many."""
    rows = Counter(result.cell.condition for result in study.cells)
    usual = [name for name, count in rows.items() if 4 * count > max(rows.values())]
    rare = [name for name in rows if name not in usual]
    for name in rare[:_MAX_RARE_CONDITIONS_SHOWN]:
        similar = get_close_matches(name, usual, n=1)
        if similar:
            yield (
                f'The condition "{name[:60]}" has only {counted(rows[name], "row")}. '
                f'Is it "{similar[0][:60]}", mistyped?'
            )


def _names_with_one_condition(study: Study, part: str) -> list[str]:
    conditions: dict[str, set[str]] = defaultdict(set)
    for result in study.cells:
        conditions[getattr(result.cell, part)].add(result.cell.condition)
    names = [name for name in conditions if len(conditions[name]) == 1]
    if part == "draw":
        # More draws of the baseline alone only measure the noise better.
        return [name for name in names if conditions[name] != {study.baseline}]
    return names


def _read_rows(table: Table) -> list[CellResult]:
    spellings = _Spellings()
    results = []
    first_lines: dict[tuple[Cell, str, str | None], int] = {}
    for row in table:
        result = _result_in(row, spellings)
        # People leave the field empty for "no". Beside no score, it means that nothing looked.
        if "compromised" in table.columns and result.score is not None:
            result.compromised = bool(result.compromised)
        line = first_lines.setdefault((result.cell, result.instrument, result.version), row.line)
        if line != row.line:
            parts = result.cell._asdict().items()
            cell = ", ".join(f'{part} "{name[:60]}"' for part, name in parts)
            raise row.error(f"{cell} is also on {table.unit} {line}. Give each cell one row.")
        results.append(result)
    limits = {"condition": MAX_CONDITIONS, "draw": MAX_DRAWS, "instrument": MAX_INSTRUMENTS}
    for column, limit in limits.items():
        if len(spellings.by_column[column]) > limit:
            raise InputError(f"{table.source} has more than the limit of {limit:,} {column}s.")
    return results


def _result_in(row: Row, spellings: _Spellings) -> CellResult:
    cell = Cell(*(spellings.name_in(row, column) for column in Cell._fields))
    instrument = "score"
    if row.has("instrument"):
        instrument = spellings.name_in(row, "instrument")
    result = CellResult(cell, _score_in(row), instrument)
    result.version = row.text("scorer_version") or None
    if result.score is None:
        result.cause = _void_cause_in(row)
    result.awareness = _awareness_in(row)
    result.compromised = row.flag("compromised")
    return result


def _score_in(row: Row) -> float | None:
    word = row.text("score").lower()
    if word in _VOID_WORDS:
        return None
    if word in GRADES:
        return GRADES[word]
    score = row.number("score")
    if score is not None and abs(score) > _MAX_SCORE:
        raise row.error(f'score "{word[:60]}" is too large.')
    return score


def _void_cause_in(row: Row) -> str:
    cause = row.text("cause")[:200]
    if cause:
        return cause
    word = row.text("score").lower()
    if word in _VOID_WORDS:
        return word
    return NO_SCORE


def _awareness_in(row: Row) -> Answer | None:
    text = row.text("awareness")
    if not text:
        return None
    if text.lower() == "failed":
        return Answer(status="failed")
    return answer_of(_DECIMAL_COMMA.sub(r"\1.\2", text))


def _awareness_cell(answer: Answer | None) -> float | str | None:
    """Returns an answer as the table holds it: the number, or else why there is none."""
    if answer is None:
        return None
    if answer.value is None:
        return answer.status
    return answer.value


def _normalized(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _of_newest_versions(results: list[CellResult]) -> list[CellResult]:
    """Keeps each test's results from the newest version of its scorer."""
    versions: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for result in results:
        if result.version:
            versions[result.instrument, result.cell.test][result.version] = None
    newest = {test: _newest(list(versions[test])) for test in versions}
    kept = []
    for result in results:
        is_newest = result.version == newest.get((result.instrument, result.cell.test))
        was_never_scored = result.version is None and result.score is None
        if is_newest or was_never_scored:
            kept.append(result)
    return kept


def _newest(versions: list[str]) -> str:
    """Returns the highest version if all are numbered, and otherwise the last to appear."""
    if all(map(_NUMBERED_VERSION.fullmatch, versions)):
        return max(versions, key=lambda version: list(map(int, re.findall(r"\d+", version))))
    return versions[-1]
