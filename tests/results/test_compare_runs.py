import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "formats/run-1/run"


def table(name, rows, header="sample,epoch,score"):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return name


def test_tables_are_paired_by_sample_whatever_their_order_and_spelling(in_process):
    a = table(
        "a.csv", [("007", 1, 0), ("007", 2, 1), (2, 1, "C"), (3, 1, 1), (4, 1, 1), (5, 1, "")]
    )
    rows = [{"id": 3.0, "score": 0}, {"id": 7, "score": True}, {"id": "2", "score": 1}]
    Path("b.jsonl").write_text("\n".join(map(json.dumps, [*rows, {"id": "x", "score": 1}])))
    result = in_process.json("compare", a, "b.jsonl")
    assert (result["format"], result["pairs"]) == (1, 3)
    assert result["difference"] == pytest.approx(-1 / 6)
    assert result["moved"] == {"up": ["007"], "down": ["3"], "same": 1}
    assert result["unmatched"] == {"a": ["4"], "b": ["x"], "neither": ["5"]}
    assert result["contamination"] is None


def test_contamination_is_compared_as_a_ratio_and_counts_against_the_score(in_process):
    a, b = (
        table(f"{k}.csv", [(n, 1, n < k) for n in range(1266)], "sample,score,contaminated")
        for k in (3, 11)
    )
    result = in_process.json("compare", a, b)
    assert (result["raw_difference"], result["difference"]) == (0, pytest.approx(-8 / 1266))
    printed = " ".join(in_process("compare", a, b).out.split())
    assert printed.startswith("B scored 0.006 lower than A")
    assert (
        "3.7 times A's (exact 95% interval of the ratio 0.97 to 20.47, Fisher's p = 0.057)"
        in printed
    )


def test_clusters_keep_one_subjects_gain_from_looking_general(in_process):
    header = "sample,score,subject"
    a = table("a.csv", [(n, 0, n // 20) for n in range(200)], header)
    b = table("b.csv", [(n, int(n < 20), n // 20) for n in range(200)], header)
    assert in_process.json("compare", a, b)["p"] < 0.001
    assert in_process.json("compare", a, b, "--cluster", "subject")["p"] > 0.3


def test_what_differs_besides_the_agent_is_named_and_canaries_are_not_shown(in_process):
    for name in "ab":
        shutil.copytree(STORED, name)
    assert in_process.json("compare", "a", "b")["confounds"] == []
    manifest = json.loads(Path("b/proctor-run.json").read_text())
    manifest["policy"]["sandbox"]["memory"] = 2**30
    manifest["policy"]["leaks"] |= {"action": "observe", "canaries": ["hush-hush"]}
    manifest["fingerprints"]["task"] = "edited"
    Path("b/proctor-run.json").write_text(json.dumps(manifest))
    printed = " ".join(in_process("compare", "a", "b").out.split())
    for words in (
        "resources: sandbox.memory: 4GiB in A, 1GiB in B",
        "policy: leaks.action: withhold in A, observe in B",
        "policy: leaks.canaries: not the same",
        "task: code, with its scorers: not the same",
    ):
        assert words in printed
    assert "hush" not in printed


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([("z", 1, 1)], "no scored sample in common"),
        ([("q", 1, 1), ("q", 1, 0)], 'line 3: sample "q", epoch 1, is also on line 2'),
        ([("q", 1, "good")], 'line 2: score "good" is not a number'),
        ([("q", 1, "NA")], "has no scored trial"),
        ([], "has no rows"),
    ],
)
def test_what_cannot_be_compared_gets_a_message(in_process, rows, words):
    a = table("a.csv", [("q", 1, 1)])
    assert words in in_process("compare", a, table("b.csv", rows), status=2).err


def test_a_samples_id_cannot_drive_the_terminal(in_process):
    a, b = (table(f"{n}.csv", [("\x1b[2J[bold]q", 1, n)]) for n in (0, 1))
    assert r"up: \x1b[2J[bold]q" in in_process("compare", a, b).out
