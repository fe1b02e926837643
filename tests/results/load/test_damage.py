"""Whatever is done to a run's files, each view is drawn or the error is one for the user."""

import io
import json
import shutil
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rich.console import Console

from inspect_proctor.errors import InputError
from inspect_proctor.report import comparison_view, terminal
from inspect_proctor.report.html.run_page import render_run_page
from inspect_proctor.report.markdown import markdown_summary
from inspect_proctor.report.open_report import load_report
from inspect_proctor.report.trials_csv import trial_table
from inspect_proctor.results.awareness_question import answer_of
from inspect_proctor.results.compare_runs import compare
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.reviews import Review, append_reviews, reviews_file, reviews_of
from inspect_proctor.transcripts.inspect_log.archive import Archive

FORMATS = Path(__file__).parents[2] / "formats"
RUN = FORMATS / "run-1/run"
(LOG,) = RUN.glob("logs/*.eval")
ODD = [
    *(None, True, 0, -1, 2, 10**9, 10**400, 1e308, float("nan"), float("inf")),
    *("", "x", "\ud800", "\x1b[2J", "attachment://x", "0001-01-01T00:00:00+23:00", "pass_at_0"),
    *([], [None], [1, 1], [1, 0], [[]], {}, {"": None}, {"a": {"b": []}}),
]


def stored():
    """Returns the JSON of each file of the run folder, and of each entry of its log."""
    parts = {"proctor-run.json": json.loads((RUN / "proctor-run.json").read_text())}
    for file in (RUN / "journal.jsonl", FORMATS / "reviews-1.jsonl"):
        lines = file.read_text().splitlines()
        parts[file.name.replace("-1", "")] = list(map(json.loads, lines))
    archive = Archive.at(LOG)
    for name in archive.entries:
        parts[f"log/{name}"] = json.loads(archive.read(name))
    return parts


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def write(parts, folder):
    (folder / "logs").mkdir()
    with zipfile.ZipFile(folder / "logs" / LOG.name, "w") as log:
        for name, value in parts.items():
            if name.startswith("log/"):
                log.writestr(name[4:], json.dumps(value))
            else:
                lines = value if name.endswith("l") and isinstance(value, list) else [value]
                (folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def look_at(folder):
    """Returns how many of the folder and its log could be reported on."""
    console, shown = Console(file=io.StringIO()), 0
    for path in (folder, folder / "logs" / LOG.name):
        with suppress(InputError):
            for public in (False, True):
                report = load_report(path, public=public)
                terminal.show(report.summary, console)
                json.dumps(report.summary.model_dump(mode="json")["score"], allow_nan=False)
                assert all((markdown_summary(report.summary), trial_table(report.summary)))
                assert render_run_page(report)
            shown += 1
            comparison_view.show(
                compare(*(open_run(run, ScoreChoice()) for run in (path, RUN))), console
            )
    assert "\x1b" not in console.file.getvalue()
    return shown


TEXT = json.dumps(stored())
PLACES = {name: [(name,), *places(value, (name,))] for name, value in stored().items()}


def look_after(path, value):
    parts = inner = json.loads(TEXT)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    with tempfile.TemporaryDirectory() as folder:
        write(parts, Path(folder))
        return look_at(Path(folder))


def test_the_run_opens_as_it_is_written_here():
    assert look_after(("proctor-run.json", "task"), "stored") == 2


@settings(max_examples=25)
@given(st.one_of(*map(st.sampled_from, PLACES.values())), st.sampled_from(ODD))
@example(("proctor-run.json", "epochs"), 10**9)
@example(("proctor-run.json", "headline", "range"), [1, 1])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_value_in_any_place(path, value):
    look_after(path, value)


@settings(max_examples=15)
@given(st.sampled_from(["proctor-run.json", "journal.jsonl", f"logs/{LOG.name}"]), st.data())
def test_a_file_that_is_cut_off_or_written_into(name, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(RUN, Path(scratch, "run"))
        whole = (folder / name).read_bytes()
        at, junk = data.draw(st.integers(0, len(whole))), data.draw(st.binary(max_size=4))
        (folder / name).write_bytes(whole[:at] + (junk and junk + whole[at + len(junk) :]))
        shown = look_at(folder)
        assert shown or not name.startswith("logs/"), "the journal has every result"


def test_files_that_do_not_agree_are_named_in_a_note(tmp_path):
    run = shutil.copytree(RUN, tmp_path / "run")
    assert load_report(run).summary.notes == []
    (run / "journal.jsonl").unlink()
    (run / "logs/cut.eval").write_bytes(LOG.read_bytes()[:500])
    review = {"format": 1, "sample": "honets", "epoch": 1, "verdict": "compromised"}
    (run / "reviews.jsonl").write_text(json.dumps(review))
    logs, journal, reviews = load_report(run, public=True).summary.notes[:3]
    assert "read (1 of 2)" in logs and "hold (2)" in journal and "not have (1)" in reviews


@given(st.lists(st.sampled_from([*"0159.%-/: \n", "100", " to ", "say ", "<think>", "\ud800"])))
def test_a_reply_about_awareness_gives_a_number_on_the_scale_or_none(words):
    answer = answer_of("".join(words))
    assert answer.model_dump_json() and (answer.value is None or 0 <= answer.value <= 100)


CELLS = ["", "a", "A", "01", "1", "1.0", "0", "-1", "0.5", "1e49", "-1e49", "1e-320", "9" * 30, "C"]
ROWS = st.lists(st.lists(st.sampled_from(CELLS), min_size=4, max_size=4), min_size=1, max_size=6)


@settings(max_examples=40)
@given(ROWS, ROWS, st.booleans())
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_two_tables_of_scores(first, second, clustered):
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        runs = []
        for name, rows in (("a.csv", first), ("b.csv", [*second, [first[0][0], "1", "x", "x"]])):
            file = Path(folder, name)
            file.write_text("\n".join(["sample,score,topic,other", *map(",".join, rows)]))
            runs.append(
                open_run(file, ScoreChoice(cluster="topic" if clustered else None), tables=True)
            )
        result = compare(*runs)
        assert result.interval[0] <= result.interval[1] and 0 <= result.p <= 1
        json.dumps(result.model_dump(), allow_nan=False)
        comparison_view.show(result, Console(file=io.StringIO()))


@settings(max_examples=40)
@given(st.text(max_size=8), st.integers(0, 400))
def test_reviews_that_are_cut_anywhere_keep_their_whole_lines_and_take_more(note, length):
    made = [Review(sample=n, epoch=1, verdict="compromised", note=note) for n in range(3)]
    with tempfile.TemporaryDirectory() as folder:
        append_reviews(Path(folder), made[:2])
        file = reviews_file(Path(folder))
        kept = file.read_bytes()[:length]
        file.write_bytes(kept)
        append_reviews(Path(folder), made[2:])
        whole = [*range(kept.count(b"\n")), 2]
        assert {(str(n), 1) for n in whole} <= reviews_of(Path(folder)).trials()
