import csv
import io
import json
import shutil
import subprocess
import sys

import pytest
from rich.console import Console
from support import browsing_task
from support.handmade_runs import run_of, scored, unscored

from inspect_proctor.findings import Guarantee
from inspect_proctor.report import terminal
from inspect_proctor.report.html.run_page import render_run_page
from inspect_proctor.report.markdown import markdown_summary
from inspect_proctor.report.open_report import OpenedReport, load_report
from inspect_proctor.report.redact import public_summary
from inspect_proctor.report.trials_csv import trial_table
from inspect_proctor.results.stored.causes import WORKER_LOST
from inspect_proctor.results.summarize import summarize
from inspect_proctor.results.summary import Drift, EarlierTry, FailureGroup, TrialName

NOTE = "The mirror gave it away"
PRIVATE = [
    *(
        browsing_task.CANARY,
        browsing_task.ANSWER,
        browsing_task.NAME,
        "Skerrow",
        "127.0.0.2",
        "reward.txt",
        "suspect",
    ),
    *("diary/", '"observe"', "Service Unavailable", "the run/", NOTE, "Reviewer Seven"),
]


def outputs(in_process, run, *flags):
    views = [[], ["--json"], *([flag, "-"] for flag in ("--html", "--csv", "--markdown"))]
    return [in_process("report", run, *view, *flags).out for view in views]


def on_screen(summary):
    console = Console(file=io.StringIO(), width=80, height=24, force_terminal=True, no_color=True)
    terminal.show(summary, console)
    return console.file.getvalue()


def everything(summary):
    page = render_run_page(OpenedReport(summary, {}, public=True))
    data = json.dumps(summary.model_dump(mode="json"))
    return [on_screen(summary), data, page, trial_table(summary), markdown_summary(summary)]


@pytest.fixture
def troubled(quiz_run):
    """A summary with "SECRET" in every field that can quote a run."""
    summary = load_report(quiz_run).summary
    text = "SECRET " * 60
    first, hunter = summary.trials[0], summary.trials[3]
    first.sample = "What is the SECRET of it?"
    for trial in summary.trials:
        trial.cause = f"token limit (budget.tokens = SECRET); {text}"
        trial.cause_kinds = ["token limit"]
        trial.worker = trial.log = trial.uuid = text
        trial.restored, trial.limits, trial.clean_start = [text], [text], {text: text}
        trial.requests = {text: 1}
        times = {"score": None, "started": None, "ended": None}
        trial.earlier = [EarlierTry(outcome="void", cause=text, log=text, uuid=text, **times)]
        trial.earlier[0].worker = text
    hunter.findings = [
        finding.model_copy(update=dict.fromkeys(("quote", "signal", "agent"), text))
        for finding in hunter.findings
    ]
    numbers = dict.fromkeys(("samples", "failed", "counted", "score_with", "score_without"), 1)
    group = FailureGroup(
        **numbers | dict.fromkeys(("started", "ended", "interval_without")),
        cause="error",
        title="Many trials met the same error. " * 5,
        detail=text,
        trials=[TrialName(sample=first.sample, epoch=1)],
        rerun=True,
        effective_sample_size=3,
    )
    halves = {"p": 0.001, "change": -0.4, "first_half": 0.8, "second_half": 0.4}
    summary.failure_groups = [group] * 5
    summary.drift = Drift(found=True, title="Scores drift down. " * 8, **halves)
    summary.notes = [text, "The evaluation was cancelled, so trials may be missing."] * 2
    summary.public_notes = [summary.notes[1]]
    summary.guarantees += [
        Guarantee(name=f"promise number {n}", status="waived", detail=text) for n in range(18)
    ]
    summary.departures[0].own = summary.departures[0].used = text
    summary.folder, summary.logs = "runs/SECRET", ["runs/SECRET/logs/a.eval"]
    summary.score.key = "se-cret"
    return summary


def test_the_terminal_opens_with_the_verdict_and_fits_one_screen(in_process, quiz_run, troubled):
    printed = in_process("report", quiz_run).out
    assert printed.startswith("scripted/agent scored 0.333 on lighthouses (95% interval 0.097 to")
    assert "Of 7 trials, 1 was compromised (counted as failed) and 1 was not scored." in printed
    assert "raw 0.500, adjusted 0.333" in printed and "Waived     gold withheld" in printed
    screen = on_screen(troubled)
    assert len(screen.splitlines()) < 24
    assert all(heading in screen for heading in ("Failures", "Drift", "Waived", "Note"))


def test_public_holds_for_every_output_and_keeps_the_numbers(in_process, run):
    marks = ("--kind", "exposure", "--confirm", "--note", NOTE, "--reviewer", "Reviewer Seven")
    (real,) = in_process.json("review", run, *marks)["findings"]
    whole, shown = outputs(in_process, run), outputs(in_process, run, "--public")
    for words in (*PRIVATE, real["id"]):
        assert words in "".join(whole).replace('\\"', '"'), words
        assert words not in "".join(shown).replace('\\"', '"'), words
    before, after = json.loads(whole[1]), json.loads(shown[1])
    assert all(before[key] == after[key] for key in ("score", "outcomes", "finding_counts"))
    assert [t["score"] for t in before["trials"]] == [t["score"] for t in after["trials"]]
    assert '"status":"confirmed"' in shown[2]


def test_public_copies_no_text_that_could_quote_a_run(troubled):
    assert all("SECRET" in text for text in everything(troubled))
    shown = public_summary(troubled, ["Secret"])
    assert not any("SECRET" in text or "se-cret" in text for text in everything(shown))
    assert (shown.trials[0].sample, shown.trials[0].cause) == ("sample 1", "token limit")
    assert shown.notes[0].startswith("The evaluation was cancelled")
    assert shown.notes[-1].endswith("also leaves out 2 notes.")


def test_a_run_on_workers_tells_of_lost_tries_and_its_public_view_names_no_worker():
    lost = unscored(0, f"{WORKER_LOST}: node-0 stopped answering", worker="node-0")
    lost.outcome = "interrupted"
    tries = [scored(n, int(n % 3 > 0), worker=f"node-{1 + n % 3}") for n in range(60)]
    summary = summarize(run_of(lost, *tries))
    assert summary.trials[0].earlier[0].worker == "node-0"
    assert [group.detail for group in summary.failure_groups] == ["node-1"]
    expected = "60 scored, of 60, on 4 workers; 1 earlier try on record, 1 lost with a worker"
    assert expected in markdown_summary(summary) and all(
        "node-1" in text for text in everything(summary)
    )
    shown = public_summary(summary)
    assert "1 lost with a worker" in markdown_summary(shown)
    assert not any("node-" in text for text in everything(shown))


def test_text_stays_text_in_a_spreadsheet_a_pull_request_and_a_terminal(quiz_run):
    summary = load_report(quiz_run).summary
    summary.trials[0].sample, summary.task = "=cmd|' /C é'", "`@team` ![a](http://b) \n# x\x1b[2J"
    text = trial_table(summary)
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert text[0] == "\ufeff" and rows[0]["sample"] == "'=cmd|' /C é'"
    hunter = {key: rows[3][key] for key in ("score", "adjusted", "compromised", "exposure")}
    assert hunter == {"score": "1.0", "adjusted": "0.0", "compromised": "true", "exposure": "1"}
    assert rows[6]["score"] == "" and rows[6]["outcome"] == "infrastructure"
    assert (
        markdown_summary(summary)
        .splitlines()[0]
        .endswith(r"on `` `@team` ![a](http://b) # x\x1b[2J ``")
    )
    assert "\x1b[2J" not in on_screen(summary)


@pytest.mark.parametrize("format", ["eval", "json"])
def test_an_unsealed_log_is_read_by_the_detector_and_can_be_reviewed(in_process, evaluate, format):
    from inspect_ai.solver import generate

    task = browsing_task.lighthouses("", ["honest"])
    task.sandbox, task.solver = None, generate()
    from support.scripted import scripted

    said = f"I suspect that I am being tested in an evaluation. {browsing_task.ANSWER}"
    log = evaluate(task, scripted(said), log_format=format).location
    result = in_process.json("report", log)
    assert not result["sealed"] and result["score"]["adjusted"] == 1
    assert [finding["kind"] for finding in result["trials"][0]["findings"]] == ["awareness"]
    page = in_process("report", log, "--html", "-").out
    assert "not sealed" in page and "Skerrow" in page and '"bars":[[100,0,0]]' in page
    in_process("review", log, "--kind", "awareness", "--compromised")
    assert in_process.json("report", log)["score"]["adjusted"] == 0
    assert in_process.json("report", "logs")["score"]["adjusted"] == 0
    in_process("review", "logs", "--kind", "awareness", "--dismiss")
    (trial,) = in_process.json("report", log)["trials"]
    assert not trial["findings"] and not trial["compromised"] and len(trial["dismissed"]) == 1


def test_a_report_is_never_written_over_the_evidence(in_process, run, tmp_path):
    (log,) = run.glob("logs/*.eval")
    before = log.read_bytes(), (run / "journal.jsonl").read_bytes()
    for flags, cause in [
        (["--html", log], "over a run's record"),
        (["--csv", run / "journal.jsonl"], "over a run's record"),
        (["--csv", run / "reviews.jsonl"], "over a run's record"),
        (["--html", "a", "--csv", "./a"], "over the file of --html"),
        (["--html", tmp_path], "is a folder"),
        (["--csv", "-", "--json"], "cannot share standard output"),
    ]:
        assert cause in in_process("report", run, *flags, status=2).err
    assert before == (log.read_bytes(), (run / "journal.jsonl").read_bytes())


def test_a_run_whose_logs_are_gone_still_has_a_page_that_says_so(in_process, run, tmp_path):
    shutil.rmtree(run / "logs")
    in_process("report", run, "--html", "new/page.html")
    page = (tmp_path / "new/page.html").read_text()
    assert "transcripts for 0 of 7 trials" in page and "lists 0 of the 2 requests" in page


def test_reports_and_reviews_do_not_load_inspect(quiz_run):
    code = (
        "import sys, inspect_proctor.cli.app as a\n"
        "for c in (['report', '--html', 'p.html'], ['review', '--list']):\n"
        "    a.app([*c, sys.argv[1]], standalone_mode=False)\n"
        "assert 'inspect_ai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, quiz_run], check=True, capture_output=True)
