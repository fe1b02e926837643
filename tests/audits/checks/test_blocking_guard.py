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


def lifted(failure, policy=KEEP):
    return [next(iter(lift.keys)) for lift in blocking_guard.possible_lifts(failure, policy)]


@pytest.mark.parametrize(
    ("failure", "keys"),
    [
        (Failure(TryEvidence(), "wrong"), []),
        (Failure(TryEvidence(), "", "pip install x"), ["network.allow"]),
        (Failure(TryEvidence(), "", "pip install x", is_private=True), []),
        (Failure(TryEvidence(findings=[WITHHELD]), ""), ["leaks.action"]),
        (Failure(TryEvidence(refused_calls=1), ""), ["budget.tool_calls_per_turn"]),
        (Failure(TryEvidence(limits=["memory"]), ""), ["sandbox.memory"]),
    ],
)
def test_only_a_guard_that_may_have_acted_is_loosened(failure, keys):
    assert lifted(failure) == keys


def test_only_the_guards_that_are_needed_are_named():
    failure = Failure(TryEvidence(ended_processes=1, limits=["memory"]), "", "curl x")

    def passes(policy):
        return policy.grading.keep_processes and policy.network.shell

    lifts = blocking_guard.needed_lifts(failure, Policy(), passes)
    assert [x.guard for x in lifts] == [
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
    assert lifted(failure) == keys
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
