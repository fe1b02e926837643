"""Scores in a table with a row for each trial: a report's CSV or JSON, or anyone's own."""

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
_UNSCORED: dict[str, Outcome] = {each: each for each in get_args(Outcome) if each != "scored"}
_MARKED = Finding(kind="exposure", signal="table", blocked=False, quote="marked in the table")
_CLEAN, _COMPROMISED = TryEvidence(), TryEvidence(findings=[_MARKED])
_REPORTS_OWN = ("adjusted", "tries", "reducer", "lowest_score", "highest_score")
"""Columns that mean something only in a report's CSV, which the first two tell from any other."""
_SNIFFED_BYTES = 4096


def run_of_table(path: Path, choice: ScoreChoice) -> LoadedRun:
    """`choice.key` names the column of scores, and `choice.cluster` that of clusters."""
    columns = [
        Column("sample", ("sample id", "id", "question id", "instance id", "item", "question")),
        Column("epoch", ("trial", "repeat", "draw"), required=False),
        Column("score", ("value", "correct", "passed", "resolved", "reward")),
        Column("outcome", required=False),
        Column("compromised", ("contaminated",), required=False),
    ]
    score = choice.key or "score"
    if choice.key:
        columns[2] = Column(score)
    columns.append(Column(choice.cluster or "cluster", required=bool(choice.cluster)))
    columns += [Column(x, required=False) for x in _REPORTS_OWN if x not in (score, choice.cluster)]
    table = _report_json(path, columns) or read_table(path, columns)
    is_report = "tries" in table.columns and "adjusted" in table.columns
    if not table.rows:
        raise InputError(f"{table.source} has no rows.")
    history = JournalState()
    lines: dict[TrialKey, int] = {}
    seen: Counter[str] = Counter()
    for row in table:
        sample = row.id("sample")
        seen[sample] += 1
        epoch = row.integer("epoch")
        key = sample, seen[sample] if epoch is None else epoch
        if key in lines:
            raise row.error(
                f'sample "{sample[:60]}", epoch {key[1]}, is also on {table.unit} {lines[key]}.'
            )
        lines[key] = row.line
        if not is_report or row.text("tries") != "0":
            history.tries[key].append(_try(row, key, score))
    cluster = choice.cluster
    if is_report and not cluster and any(row.has("cluster") for row in table):
        cluster = "cluster"
    clustered = [row for row in table if cluster and row.has(cluster)]
    headline = _reports_headline(table, score) if is_report else Headline(scorer=score)
    return LoadedRun(
        path=str(path),
        task=path.name,
        model=path.name,
        planned=list(lines),
        history=history,
        headline=headline,
        reduction=Reduction(headline.reducer),
        cluster=cluster,
        clusters={row.id("sample"): row.id(cluster or "") for row in clustered},
        watched="compromised" in table.columns,
        places={sample for sample in seen if is_report and is_place_name(sample)},
        notes=[Note(text) for text in table.notes],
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
    shared = {"reducer": summary.score.reducer, "lowest_score": low, "highest_score": high}
    own = {"sample", "epoch", "score", "outcome", "compromised", "tries", "cluster"}
    rows = []
    for trial in summary.trials:
        is_forfeited = trial.compromised or trial.outcome == "stopped"
        adjusted = low if is_forfeited else trial.score
        rows.append(trial.model_dump(include=own) | shared | {"adjusted": adjusted})
    return table_of(str(path), enumerate(rows, 1), columns, "trial")


def _reports_headline(table: Table, score: str) -> Headline:
    first = table.rows[0]
    headline = Headline(scorer=score, reducer=first.text("reducer") or "mean")
    low, high = first.number("lowest_score"), first.number("highest_score")
    if low is None or high is None:
        # An earlier release's CSV states no range, but gives a forfeited trial the lowest score.
        forfeited = (x for x in table if x.flag("compromised") or x.text("outcome") == "stopped")
        low = next((x.number("adjusted") for x in forfeited), None) or 0.0
        high = max(1.0, low + 1)
    if low >= high:
        raise first.error("lowest_score should be less than highest_score.")
    headline.range = low, high
    return headline


def _try(row: Row, key: TrialKey, column: str) -> Try:
    grade = GRADES.get(row.text(column).lower())
    score = row.number(column) if grade is None else grade
    stated = _UNSCORED.get(row.text("outcome").lower())
    return Try(
        sample=key[0],
        epoch=key[1],
        outcome=stated or ("void" if score is None else "scored"),
        values={column: score},
        evidence=_COMPROMISED if row.flag("compromised") else _CLEAN,
        symptoms=[],
    )
