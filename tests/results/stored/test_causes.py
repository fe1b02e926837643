import pytest
from support.handmade_runs import run_of

from inspect_proctor.policy import Policy
from inspect_proctor.report.redact import public_summary
from inspect_proctor.results.load.try_outcome import ended_try
from inspect_proctor.results.stored.records import Try, TryEvidence
from inspect_proctor.results.summarize import summarize
from inspect_proctor.results.summary import Note
from inspect_proctor.transcripts.inspect_log.schema import Limit


def public_cause(result):
    return public_summary(summarize(run_of(result))).trials[0].cause


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("token limit (5); memory limit (sandbox.memory = 1GiB)", "token limit; memory limit"),
        ("tool call limit (budget.tool_calls = 5)", "tool call limit"),
        ("its worker was lost: node-0 stopped answering", "its worker was lost"),
        ("the run ended first", "the run ended first"),
        ("KeyError: 'the answer is over the time limit'", "(left out)"),
    ],
)
def test_a_cause_that_the_first_release_stored_keeps_its_public_form(stored, shown):
    assert public_cause(Try(sample=1, epoch=1, cause=stored)) == shown


def test_a_recorded_kind_counts_whatever_the_sentence_says():
    evidence = TryEvidence(outcome="stopped", cause="out of money", cause_kinds=["cost limit"])
    assert public_cause(ended_try((1, 1), evidence, None, Policy())) == "cost limit"
    failed = ended_try((1, 1), TryEvidence(), "time limit of the grader", Policy())
    assert public_cause(failed) == "(left out)"


def test_the_limits_of_inspect_and_of_the_sandbox_are_stored_as_kinds():
    result = ended_try((1, 1), TryEvidence(limits=["processes"]), None, Policy(), Limit("turn", 5))
    stored = Try.model_validate_json(result.model_dump_json())
    assert stored.evidence.cause_kinds == ["turn limit", "process limit"]


def test_a_note_is_public_only_if_it_says_so_however_it_begins():
    notes = [Note("The evaluation of the secret"), Note("Any words.", is_public=True)]
    summary = summarize(run_of(Try(sample=1, epoch=1), notes=notes))
    assert summary.model_dump()["notes"] == [note.text for note in notes]
    assert public_summary(summary).notes[:-1] == ["Any words."]
