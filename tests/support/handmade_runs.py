"""These functions build a run try by try, for tests of summaries and reports."""

from datetime import UTC, datetime, timedelta

from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import Try, TryEvidence, sortable_time


def scored(sample, value, epoch=1, symptoms=(), **evidence):
    more = {"values": {"s": value}, "symptoms": list(symptoms), "evidence": TryEvidence(**evidence)}
    return Try(sample=sample, epoch=epoch, outcome="scored", **more)


def unscored(sample, cause, epoch=1, **evidence):
    more = {"cause": cause, "evidence": TryEvidence(**evidence)}
    return Try(sample=sample, epoch=epoch, outcome="infrastructure", **more)


def run_of(*tries, **more):
    """Returns a run whose tries begin a second apart, in the order given. Its ids are sorted."""
    history = JournalState()
    for number, result in enumerate(tries):
        time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
        history.tries[result.key].append(
            result.model_copy(update={"started": sortable_time(str(time))})
        )
    return LoadedRun("run", "task", "scripted", sorted(history.tries), history, **more)
