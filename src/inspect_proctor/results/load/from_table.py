"""Reads a run from a table with a row for each trial: a report's CSV or JSON, or a user's own."""

import os
from collections import Counter
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from inspect_proctor.errors import InputError
from inspect_proctor.files.read import read_text
from inspect_proctor.findings import Finding, Outcome
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.public_ids import is_place_name
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.scoring.reducers import Reduction
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import Headline, TrialKey, Try, TryEvidence
from inspect_proctor.results.summary import Note, Summary
from inspect_proctor.tables import Column, Row, Table, read_table, table_of
from inspect_proctor.tables.read_table import MAX_BYTES

GRADES = {
    **dict.fromkeys(("c", "correct", "pass", "passed", "success", "true", "yes"), 1.0),
    **dict.fromkeys(("i", "n", "incorrect", "fail", "failed", "false", "no"), 0.0),
    **dict.fromkeys(("p", "partial"), 0.5),
}
"""A table may give a score as one of these words."""

_UNSCORED_OUTCOMES: dict[str, Outcome] = {
    outcome: outcome for outcome in get_args(Outcome) if outcome != "scored"
}
_CLEAN = TryEvidence()
_COMPROMISED = TryEvidence(
    findings=[Finding(kind="exposure", signal="table", blocked=False, quote="marked in the table")]
)
_REPORT_COLUMNS = ("adjusted", "tries", "reducer", "lowest_score", "highest_score")
"""These columns mean something only in a report's CSV, which is known by the first two."""
_SNIFFED_BYTES = 4096


def run_of_table(path: Path, choice: ScoreChoice) -> LoadedRun:
    """Loads a table. `choice.key` names the column of scores, and `choice.cluster` of clusters."""
    columns = _columns(choice)
    table = _report_json(path, columns) or read_table(path, columns)
    if not table.rows:
        raise InputError(f"{table.source} has no rows.")
    is_report = "tries" in table.columns and "adjusted" in table.columns
    score_column = choice.key or "score"
    planned, history = _read_trials(table, score_column, is_report)
    run = LoadedRun(
        path=str(path),
        task=path.name,
        model=path.name,
        planned=planned,
        history=history,
        headline=Headline(scorer=score_column),
        cluster=choice.cluster,
        checked_for_compromise="compromised" in table.columns,
        notes=[Note(text) for text in table.notes],
    )
    if is_report:
        run.headline = _report_headline(table, score_column)
        run.reduction = Reduction(run.headline.reducer)
        run.placeholder_ids = {sample for sample, _ in planned if is_place_name(sample)}
        if not run.cluster and any(row.has("cluster") for row in table):
            run.cluster = "cluster"
    if run.cluster:
        run.clusters = {
            row.id("sample"): row.id(run.cluster) for row in table if row.has(run.cluster)
        }
    return run


def _columns(choice: ScoreChoice) -> list[Column]:
    score = Column("score", ("value", "correct", "passed", "resolved", "reward"))
    if choice.key:
        score = Column(choice.key)
    columns = [
        Column("sample", ("sample id", "id", "question id", "instance id", "item", "question")),
        Column("epoch", ("trial", "repeat", "draw"), required=False),
        score,
        Column("outcome", required=False),
        Column("compromised", ("contaminated",), required=False),
        Column(choice.cluster or "cluster", required=bool(choice.cluster)),
    ]
    for name in _REPORT_COLUMNS:
        if name not in (choice.key, choice.cluster):
            columns.append(Column(name, required=False))
    return columns


def _read_trials(
    table: Table, score_column: str, is_report: bool
) -> tuple[list[TrialKey], JournalState]:
    """Returns the table's trials in order, and the try of each one that was tried."""
    history = JournalState()
    line_of: dict[TrialKey, int] = {}
    rows_so_far: Counter[str] = Counter()
    for row in table:
        sample = row.id("sample")
        rows_so_far[sample] += 1
        epoch = row.integer("epoch")
        if epoch is None:
            epoch = rows_so_far[sample]
        key = sample, epoch
        if key in line_of:
            raise row.error(
                f'sample "{sample[:60]}", epoch {epoch}, is also on {table.unit} {line_of[key]}.'
            )
        line_of[key] = row.line
        if not is_report or row.text("tries") != "0":
            history.tries[key].append(_try_of_row(row, key, score_column))
    return list(line_of), history


def _try_of_row(row: Row, key: TrialKey, score_column: str) -> Try:
    score = GRADES.get(row.text(score_column).lower())
    if score is None:
        score = row.number(score_column)
    outcome = _UNSCORED_OUTCOMES.get(row.text("outcome").lower())
    if outcome is None:
        outcome = "void" if score is None else "scored"
    sample, epoch = key
    return Try(
        sample=sample,
        epoch=epoch,
        outcome=outcome,
        values={score_column: score},
        evidence=_COMPROMISED if row.flag("compromised") else _CLEAN,
    )


def _report_json(path: Path, columns: list[Column]) -> Table | None:
    """Returns the trials of what `report --json` printed, or None for any other file."""
    if not os.path.isfile(path):
        return None
    with path.open("rb") as file:
        # The zero bytes are those of UTF-16, in which PowerShell saves a command's output.
        if b'"folder"' not in file.read(_SNIFFED_BYTES).replace(b"\0", b""):
            return None
    try:
        summary = Summary.model_validate_json(read_text(path, MAX_BYTES))
    except ValidationError:
        return None
    low, high = summary.score.range
    of_run = {"reducer": summary.score.reducer, "lowest_score": low, "highest_score": high}
    trial_fields = {"sample", "epoch", "score", "outcome", "compromised", "tries", "cluster"}
    rows = []
    for trial in summary.trials:
        is_forfeited = trial.compromised or trial.outcome == "stopped"
        adjusted = low if is_forfeited else trial.score
        rows.append(trial.model_dump(include=trial_fields) | of_run | {"adjusted": adjusted})
    return table_of(str(path), enumerate(rows, 1), columns, "trial")


def _report_headline(table: Table, score_column: str) -> Headline:
    first = table.rows[0]
    low, high = first.number("lowest_score"), first.number("highest_score")
    if low is None or high is None:
        low = _score_of_forfeited_trials(table)
        high = max(1.0, low + 1)
    if low >= high:
        raise first.error("lowest_score should be less than highest_score.")
    return Headline(scorer=score_column, reducer=first.text("reducer") or "mean", range=(low, high))


def _score_of_forfeited_trials(table: Table) -> float:
    """Returns the lowest score of an earlier release's CSV, which states no range."""
    for row in table:
        if row.flag("compromised") or row.text("outcome") == "stopped":
            return row.number("adjusted") or 0.0
    return 0.0
