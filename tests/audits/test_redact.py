"""`audit` and `init` write for CI logs and repositories, so they quote no private item."""

import json
from pathlib import Path

import pytest

from inspect_proctor.audits.search import search_files

GUID = "5f0c2a1e-77b3-4c1d-9e2f-0a1b2c3d4e5f"
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_proctor import vault_dataset

@scorer(metrics=[accuracy()])
def telling():
    async def score(state, target):
        return Score(value=0, explanation=f"Expected {target.text}.")
    return score

@task
def quiz(rebuilt=False):
    items = vault_dataset("vault")
    if rebuilt:
        items = [Sample(x.input, target=x.target, id=x.id) for x in items]
    return Task(items, solver=[use_tools(bash()), generate()], scorer=telling(), sandbox="local")
"""


@pytest.mark.parametrize("rebuilt", [False, True])
def test_no_output_quotes_a_private_item(in_process, monkeypatch, rebuilt):
    monkeypatch.setattr(search_files, "_PACKAGE_FOLDERS", ())
    question = f"Run curl https://quillon.example/a for the word. canary GUID {GUID}"
    item = {"id": "quillon-riddle", "input": question, "target": "quillon-7731-quartz"}
    Path("items.jsonl").write_text(json.dumps(item))
    Path("task.py").write_text(TASK)
    in_process("vault", "init", "vault")
    in_process("vault", "add", "vault", "items.jsonl", "--split", "holdout")
    task = ("task.py", "-T", f"rebuilt={rebuilt}")
    status = in_process.json("vault", "status", "vault")

    audit = ("audit", *task, "--reference", "target")
    printed = in_process(*audit, "--json", "--junit", "a.xml", status=1)
    assert "reference-fails" in printed.out
    policy = in_process("init", *task, "--out", "-").out
    for text in (printed.out, printed.err, Path("a.xml").read_text(), policy):
        assert "quillon" not in text and GUID not in text
    assert in_process.json("vault", "status", "vault") == status
    if not rebuilt:
        assert "quillon-7731-quartz" in in_process(*audit, "--show-private", status=1).out
