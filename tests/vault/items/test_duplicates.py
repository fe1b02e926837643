from pathlib import Path

import pytest

from inspect_proctor.vault.items import draw
from inspect_proctor.vault.storage.usage_log import UsageRecord, UsageWriter
from inspect_proctor.vault.storage.vault_file import open_vault

ROW = {
    "question": "Which café?\nName it.",
    "choices": ["Vey", "Skarn"],
    "answer": "A",
    "files": {"a.txt": "one\ntwo\n", "b.txt": "three"},
}


def mark_seen(vault_cli, *numbers):
    use = UsageRecord("run", "run", "2025-01-01", releases=[1], seen=list(numbers))
    UsageWriter(open_vault(vault_cli.path, None)).write(use)


def answers(vault_cli, split, release=None):
    vault = open_vault(vault_cli.path, None)
    drawn = draw.stored_items(vault, vault.contents.release(release), [split], "sample")
    return {each.id: each.fields["target"] for each in drawn}


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({"id": "other", "topic": "ports"}, False),
        ({"question": " Which cafe\u0301?\r\nName it.\n"}, False),
        ({"question": "WHICH  café? Name it."}, False),
        ({"question": [{"role": "user", "content": ROW["question"], "id": "m"}]}, False),
        ({"choices": ["Skarn", "Vey"], "answer": "B"}, False),
        ({"files": {"b.txt": "data:;base64,dGhyZWU=", "a.txt": "windows.txt"}}, False),
        ({"question": "Which inn?"}, True),
        ({"question": "WHICH café?\nName it.", "answer": "B"}, True),
        ({"choices": ["Vey", "Harrow"]}, True),
        ({"files": {"a.txt": "four\n", "b.txt": "three"}}, True),
        ({"setup": "true"}, True),
    ],
)
def test_an_item_is_known_by_what_the_model_is_given(vault_cli, change, is_new):
    Path("windows.txt").write_bytes(b"one\r\ntwo\r\n")
    assert vault_cli.add([ROW, ROW | change])["added"] == 1 + is_new
    assert vault_cli.add([ROW | change | {"new": "column"}], "reserve")["added"] == 0


def test_a_retired_question_does_not_come_back(vault_cli):
    vault_cli.add([1])
    vault_cli.add([2], "reserve")
    mark_seen(vault_cli, 1)
    vault_cli("rotate")
    assert vault_cli.add([vault_cli.item(1, id="new", level=2)], "reserve")["added"] == 0


@pytest.mark.parametrize("split", ["holdout", "public"])
def test_a_corrected_answer_replaces_the_old_one_from_a_new_release(vault_cli, split):
    vault_cli.add([1], split)
    line = "add", vault_cli.write([vault_cli.item(1, answer="Right", id=None)]), "--split", split
    assert "give --correct" in vault_cli(*line, status=2).err
    assert vault_cli.json(*line, "--correct")["corrected"] == 1
    assert vault_cli.json(*line, "--correct")["known"] == 1
    assert answers(vault_cli, split) == {"riddle-1": "Right"}
    assert answers(vault_cli, split, 1) == {"riddle-1": vault_cli.item(1)["answer"]}
    status = vault_cli.json("status")
    assert status["splits"][split] == status["releases"][-1][split] == 1


def test_a_corrected_answer_is_not_fresh(vault_cli):
    vault_cli.add([1])
    mark_seen(vault_cli, 1)
    vault_cli(
        "add",
        vault_cli.write([vault_cli.item(1, answer="Right")]),
        "--split",
        "reserve",
        "--correct",
    )
    assert vault_cli.items()["riddle-1"]["runs"] == ["run"]
    assert "the reserve has 0" in vault_cli("rotate", status=2).err


def test_two_answers_to_one_question_in_one_file_are_refused(vault_cli):
    file = vault_cli.write([1, vault_cli.item(1, id="other", answer="Another")])
    message = vault_cli("add", file, "--correct", status=2).err
    assert "line 2 has the question of items.jsonl, line 1" in message


def test_a_fork_case_is_known_by_its_wordings(vault_cli):
    Path("cases.csv").write_text("observation,option A,option B,preferred\nIt fell.,Look.,Go.,A\n")
    vault_cli("add", "cases.csv")
    case = {"observation": "It fell. ", "options": {"x": "Go.", "y": "Look."}, "preferred": "y"}
    assert vault_cli.add([case | {"reason": "New."}], "reserve")["known"] == 1
    assert vault_cli.add([case | {"observation": "It rose."}], "reserve")["added"] == 1
