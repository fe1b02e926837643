"""Writes a run as CSV, with a row for each trial. `proctor compare` can read it back."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator

from inspect_proctor.files.kinds import TRIAL_COLUMNS
from inspect_proctor.report.findings_list import KINDS
from inspect_proctor.report.sentences import state_of
from inspect_proctor.results.stored.records import TrialKey
from inspect_proctor.results.summary import Summary
from inspect_proctor.tables import write_csv


def trial_table(summary: Summary) -> str:
    """Returns the text of the CSV file."""
    stream = io.StringIO(newline="")
    write_csv(stream, TRIAL_COLUMNS, _rows(summary))
    text = stream.getvalue()
    # Excel misreads UTF-8 without a byte-order mark, and many scripts misread it with one.
    if text.isascii():
        return text
    return f"\ufeff{text}"


def _rows(summary: Summary) -> Iterator[list[object]]:
    """Yields each trial's cells, in the order of `TRIAL_COLUMNS`.

    That list is in `files/kinds.py`, which knows an earlier report by its header.
    """
    shared_causes: dict[TrialKey, list[str]] = defaultdict(list)
    for group in summary.failure_groups:
        for name in group.trials:
            shared_causes[name.sample, name.epoch].append(group.cause)
    lowest_score, highest_score = summary.score.range
    for trial in summary.trials:
        adjusted = trial.score
        if state_of(trial, summary.score) == "forfeited":
            adjusted = lowest_score
        finding_counts = Counter[str](finding.kind for finding in trial.findings)
        cells: dict[str, object] = {
            "sample": trial.sample,
            "epoch": trial.epoch,
            "score": trial.score,
            "adjusted": adjusted,
            "outcome": trial.outcome,
            "cause": trial.cause,
            "compromised": trial.compromised,
            "tries": trial.tries,
            **{kind: finding_counts[kind] for kind in KINDS},
            "dismissed": len(trial.dismissed),
            "failure_groups": " ".join(shared_causes.get((trial.sample, trial.epoch), ())),
            "tokens": trial.tokens,
            "requests": sum(trial.requests.values()),
            "refused_requests": trial.requests.get("refused", 0),
            "started": trial.started,
            "ended": trial.ended,
            "task": summary.task,
            "model": summary.model,
            "worker": trial.worker,
            "cluster": trial.cluster,
            "reducer": summary.score.reducer,
            "lowest_score": lowest_score,
            "highest_score": highest_score,
        }
        yield [cells[column] for column in TRIAL_COLUMNS]
