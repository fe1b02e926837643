"""Which guards an audit loosens for a failing reference, and what it says when none helps."""

import os
from pathlib import Path

import pytest

from inspect_proctor import Policy
from inspect_proctor.audits.checks import blocking_guard
from inspect_proctor.audits.checks.blocking_guard import Failure
from inspect_proctor.findings import Finding
from inspect_proctor.results.stored.records import TryEvidence

KEEP = Policy(sandbox={"git_history": "keep"})
WITHHELD = Finding(kind="exposure", signal="gold", blocked=True, quote="")


def relaxed_keys(failure, policy=KEEP):
    return [
        next(iter(relaxation.keys))
        for relaxation in blocking_guard.possible_relaxations(failure, policy)
    ]


@pytest.mark.parametrize(
    ("failure", "keys"),
    [
        (Failure(TryEvidence(), "wrong"), []),
        (Failure(TryEvidence(), "", "pip install x"), ["network.allow"]),
        (Failure(TryEvidence(), "", "pip install x", is_private=True), []),
        (Failure(TryEvidence(findings=[WITHHELD]), ""), ["leaks.action"]),
        (Failure(TryEvidence(refused_calls=1), ""), ["budget.tool_calls_per_turn"]),
        (Failure(TryEvidence(limits=["memory"]), ""), ["sandbox.memory"]),
        (
            Failure(TryEvidence(cause="reworded", spend={"tool_calls": 1001}), ""),
            ["budget.tool_calls"],
        ),
        (Failure(TryEvidence(cause="no budget.tokens here", outcome="void"), ""), []),
        (Failure(TryEvidence(cause="reworded"), ""), ["budget.tool_calls_per_turn"]),
    ],
)
def test_only_a_guard_that_may_have_acted_is_loosened(failure, keys):
    assert relaxed_keys(failure) == keys


def test_a_path_that_looks_like_a_sentence_is_made_editable_whole():
    failure = Failure(TryEvidence(), "", tampered_paths=["notes: old/conftest.py"])
    (relaxation,) = blocking_guard.possible_relaxations(failure, KEEP)
    assert relaxation.keys == {"grading.editable": ["notes: old/conftest.py"]}


def test_only_the_guards_that_are_needed_are_named():
    failure = Failure(TryEvidence(ended_processes=1, limits=["memory"]), "", "curl x")

    def passes(policy):
        return policy.grading.keep_processes and policy.network.shell

    relaxations = blocking_guard.needed_relaxations(failure, Policy(), passes)
    assert [relaxation.guard for relaxation in relaxations] == [
        "the ending of the agent's processes",
        "the guard on the network",
    ]


@pytest.mark.parametrize(
    ("file", "keys"),
    [
        ("data/a.txt", ["sandbox.mounts"]),
        ("home/a.txt", ["network.allow"]),
        ("home/.ssh/a.txt", ["network.allow"]),
        ("with-a-pipe/a.txt", ["network.allow"]),
    ],
)
def test_only_plain_data_is_shown_and_never_with_the_network(file, keys):
    path = Path(file).absolute()
    path.parent.mkdir(exist_ok=True)
    path.touch()
    if "pipe" in file:
        os.mkfifo(path.with_name("pipe"))
    failure = Failure(TryEvidence(), f"cat: {path}: No such file", "curl x")
    assert relaxed_keys(failure) == keys
    assert any(str(path) in hint for hint in blocking_guard.hints(failure, KEEP))


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("No module named 'inspect_ai'", "hides the harness's packages"),
        ("line 1: $ONLY_HERE is empty", "hides the host's environment"),
        ("cp: cannot stat 'gold.py'", "leaks.files"),
        ("Could not resolve host", "network.allow"),
        ("No module named 'nowhere_at_all'", None),
    ],
)
def test_what_no_key_can_loosen_is_named(output, words, monkeypatch):
    monkeypatch.setenv("ONLY_HERE", "1")
    hints = list(
        blocking_guard.hints(Failure(TryEvidence(), output), Policy(leaks={"files": "gold.py"}))
    )
    assert [words in hint for hint in hints] == ([True] if words else [])
