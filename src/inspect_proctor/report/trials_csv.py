"""A run as CSV, with a row for each trial."""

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
    stream = io.StringIO(newline="")
    write_csv(stream, TRIAL_COLUMNS, _rows(summary))
    text = stream.getvalue()
    # Excel misreads UTF-8 without the mark, and many scripts misread it with one.
    return text if text.isascii() else f"\ufeff{text}"


def _rows(summary: Summary) -> Iterator[tuple[object, ...]]:
    groups: dict[TrialKey, list[str]] = defaultdict(list)
    for group in summary.failure_groups:
        for name in group.trials:
            groups[name.sample, name.epoch].append(group.cause)
    for trial in summary.trials:
        forfeited = state_of(trial, summary.score) == "forfeited"
        kinds = Counter[str](finding.kind for finding in trial.findings)
        yield (
            *(trial.sample, trial.epoch, trial.score),
            summary.score.range[0] if forfeited else trial.score,
            *(trial.outcome, trial.cause, trial.compromised, trial.tries),
            *(kinds[kind] for kind in KINDS),
            len(trial.dismissed),
            " ".join(groups.get((trial.sample, trial.epoch), ())),
            *(trial.tokens, sum(trial.requests.values()), trial.requests.get("refused", 0)),
            *(trial.started, trial.ended, summary.task, summary.model, trial.worker),
            *(trial.cluster, summary.score.reducer, *summary.score.range),
        )
