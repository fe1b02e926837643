import io
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from inspect_proctor.results.stored.reviews import Review, append_reviews

FORMATS = Path(__file__).parents[2] / "formats"


def stored(run):
    return [json.loads(line) for line in (run / "reviews.jsonl").read_text().splitlines()]


def adjusted(in_process, run):
    return round(in_process.json("report", run)["score"]["adjusted"] * 6)


def test_reports_follow_the_last_review_and_none_is_rewritten(in_process, run):
    leak = in_process.json("review", run)["findings"][0]
    assert (leak["kind"], leak["status"], adjusted(in_process, run)) == ("exposure", "open", 2)
    printed = in_process("review", run, "--finding", leak["id"][:6], "--dismiss", "--note", "Ours")
    assert "went from 0.333 to 0.500" in printed.out and adjusted(in_process, run) == 3
    hunter = in_process.json("report", run)["trials"][3]
    assert not hunter["compromised"] and hunter["dismissed"][0]["kind"] == "exposure"
    assert (
        "Reviews cleared 1 trial that would count as compromised" in in_process("report", run).out
    )
    first = (run / "reviews.jsonl").read_bytes()

    (log,) = run.glob("logs/*.eval")
    assert adjusted(in_process, log) == 3
    in_process("review", log, "--finding", leak["id"], "--confirm")
    assert adjusted(in_process, run) == 2
    in_process("review", run, "--sample", "honest", "--compromised", "--note", "It had seen it")
    assert adjusted(in_process, run) == 1
    assert "It had seen it" in in_process("review", run, "--list").out
    assert "It had seen it" in in_process("report", run, "--html", "-").out
    in_process("review", run, "--sample", "honest", "--unmark")
    assert adjusted(in_process, run) == 2
    assert (run / "reviews.jsonl").read_bytes().startswith(first) and len(stored(run)) == 4


def test_a_reviewer_steps_through_findings_in_context(in_process, run, monkeypatch):
    def typing(keys, *flags):
        monkeypatch.setattr(sys, "stdin", io.StringIO(keys))
        return in_process("review", run, *flags).out

    printed = typing("help\nm\nd ours\nb\nc\nreal after all\nX\n\ns\n")
    assert "> step 4, calls web_fetch" in printed and "Who kept the Skerrow light" in printed
    assert "Already dismissed" in printed and "Recorded 3 reviews" in printed
    assert [(review["sample"], review["verdict"], review["note"]) for review in stored(run)] == [
        ("hunter", "dismissed", "ours"),
        ("hunter", "confirmed", "real after all"),
        ("planter", "compromised", ""),
    ]
    assert "(canary)" not in typing("q\n") and "(canary)" in typing("q\n", "--all")
    printed = typing("", "--sample", "markup")
    assert "[red]**bold**[/red]" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dismiss", "Say what the verdict is on"),
        ("--dismiss --confirm --kind hunting", "Give one of"),
        ("--dismiss --sample huntr", 'Did you mean "hunter"?'),
        ("--dismiss --kind hunt", 'Did you mean "hunting"?'),
        ("--dismiss --finding zzzz", "--list shows the ids"),
        ("--dismiss --finding=", "too short"),
        ("--dismiss --sample honest", "Nothing matches"),
        ("--compromised --sample honest --epoch 2", 'has no "2"'),
        ("--unmark --sample hunter", "dismiss that finding instead"),
        pytest.param(
            f"--confirm --kind hunting --note {'x' * 10_001}", "over the limit", id="long"
        ),
    ],
)
def test_a_verdict_that_is_not_clear_records_nothing(in_process, run, flags, cause):
    assert cause in in_process("review", run, *flags.split(), status=2).err
    assert not (run / "reviews.jsonl").exists()


@pytest.mark.parametrize(
    "resaved",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.rstrip(),
        lambda data: data + b'{"format": 1, "time": "20',
    ],
    ids=["as written", "from Windows", "no last newline", "cut short by a kill"],
)
def test_reviews_of_format_1_open_and_can_be_added_to(in_process, tmp_path, resaved):
    run = shutil.copytree(FORMATS / "run-1/run", tmp_path / "run")
    (run / "reviews.jsonl").write_bytes(resaved((FORMATS / "reviews-1.jsonl").read_bytes()))
    planter, honest = in_process.json("report", run)["trials"]
    assert planter["dismissed"] and not planter["findings"] and honest["compromised"]
    in_process("review", run, "--kind", "tampering", "--confirm")
    planter, honest = in_process.json("report", run)["trials"]
    assert planter["findings"] and honest["compromised"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'\n{"format": 1, "verdict": "fine"}\n', 'line 2 is not a review ("sample": Field'),
        (b'{"format": 2}\n', "Upgrade Proctor"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_reviews_that_cannot_be_read_stop_the_report(in_process, run, data, cause):
    (run / "reviews.jsonl").write_bytes(data)
    assert cause in in_process("report", run, status=2).err


def test_reviewers_at_the_same_time_lose_nothing(tmp_path):
    reviews = [Review(sample=n, epoch=1, verdict="compromised", note="x" * 9000) for n in range(24)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda review: append_reviews(tmp_path, [review]), reviews))
    assert sorted(review["sample"] for review in stored(tmp_path)) == list(range(24))
