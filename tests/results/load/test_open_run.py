import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai import Epochs, Task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.log._recorders.chunked import convert_eval_logs_to_chunked
from inspect_ai.scorer import Score, at_least, mean, score_reducer, scorer, stderr
from support.scripted import as_solver

from inspect_proctor.errors import InputError
from inspect_proctor.results.load.open_run import open_results

STORED = Path(__file__).parents[2] / "formats/run-1/run"
VALUES = {"a": [1, 0.5, 0], "b": [1, 1, 1], "c": [0, 0, 0.5], "d": [0.5, 1, 0.5]}


async def work(state, generate):
    if state.sample_id == "broken":
        raise MemoryError
    return state


@scorer(metrics={"right": [mean(), stderr(cluster="topic")], "style": [mean()]})
def parts():
    async def score(state, target):
        if state.sample_id == "ungraded":
            raise RuntimeError("the grader broke")
        right = VALUES[state.sample_id][state.epoch - 1]
        return Score(value={"right": right, "style": 0.25}, answer=state.sample_id)

    return score


@scorer(metrics=[mean()])
def letters():
    async def score(state, target):
        return Score(value="C" if state.sample_id == "a" else "I")

    return score


@score_reducer(name="by_answer")
def by_answer():
    return lambda scores: Score(value={"right": int(scores[0].answer == "c"), "style": 0})


def log_of(ids, folder, epochs=3, scorers=None, **options):
    samples = [Sample("?", id=id, metadata={"topic": id < "c"}) for id in ids]
    task = Task(samples, solver=as_solver(work), scorer=scorers or parts(), epochs=epochs)
    options |= {"display": "none", "ctl_server": False, "fail_on_error": False}
    return inspect_ai.eval(task, model="none", log_dir=str(folder), **options)[0]


def headline(log):
    return log.results.scores[0].metrics["mean"].value


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        ids = [*VALUES, "broken", "ungraded"]
        folder = tmp_path_factory.mktemp("logs")
        return read_eval_log(log_of(ids, folder, scorers=[parts(), letters()]).location)


@pytest.mark.parametrize("kind", ["eval", "json"])
def test_a_plain_log_gives_inspects_own_headline_and_counts_the_rest(log, kind):
    write_eval_log(log, f"copy.{kind}")
    summary = open_results(Path(f"copy.{kind}"))
    assert summary.score.raw == pytest.approx(headline(log))
    assert (summary.score.key, summary.score.cluster, summary.score.clusters) == (
        "right",
        "topic",
        2,
    )
    assert summary.outcomes == {"scored": 12, "infrastructure": 3, "void": 3}
    assert [(score.key, score.raw) for score in summary.other_scores] == [
        ("style", 0.25),
        (None, 0.25),
    ]
    assert (summary.sealed, summary.guarantees, summary.failure_groups) == (False, [], [])
    assert {trial.log for trial in summary.trials} == {f"copy.{kind}"}


def test_a_log_in_chunks_reads_as_the_whole_one(log):
    convert_eval_logs_to_chunked(log.location, "chunked", chunk_size=3)
    chunked, whole = open_results(Path("chunked")), open_results(Path(log.location))
    assert (chunked.score, chunked.outcomes) == (whole.score, whole.outcomes)


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"scorer": "leters"}, 'Did you mean "letters"'),
        ({"key": "stile"}, 'Did you mean "style"'),
        ({"cluster": "topics"}, 'Did you mean "topic"'),
    ],
)
def test_a_choice_of_score_is_followed_or_refused(log, choice, words):
    path = Path(log.location)
    assert open_results(path, scorer="letters").score.raw == 0.25
    with pytest.raises(InputError, match=words):
        open_results(path, **choice)


@pytest.mark.parametrize("reducer", [lambda: at_least(2, value=0.5), by_answer])
def test_a_reducer_that_the_log_does_not_describe_is_taken_from_what_it_gave(tmp_path, reducer):
    log = log_of(VALUES, tmp_path / "logs", Epochs(3, reducer()))
    summary = open_results(Path(log.location))
    assert summary.score.raw == headline(log) and not any("reducer" in n for n in summary.notes)


def test_an_unfinished_log_counts_the_trials_that_it_lacks(log):
    with zipfile.ZipFile(log.location) as whole, zipfile.ZipFile("cut.eval", "w") as cut:
        for name in ("_journal/start.json", "samples/b_epoch_1.json"):
            cut.writestr(name, whole.read(name))
        cut.writestr("samples/a_epoch_1.json", "{")
    summary = open_results(Path("cut.eval"))
    assert (summary.outcomes, summary.score.raw) == ({"interrupted": 17, "scored": 1}, 1)
    assert "has not finished" in summary.notes[0] and "damaged" in summary.notes[1]


def test_a_folder_of_logs_joins_retries_and_refuses_separate_runs(log, tmp_path):
    write_eval_log(log, "logs/first.eval")
    retry = log.model_copy(deep=True)
    for sample in retry.samples:
        if sample.error:
            sample.uuid, sample.error, sample.scores = (
                f"{sample.uuid}2",
                None,
                retry.samples[0].scores,
            )
    write_eval_log(retry, "logs/second.eval")
    Path("logs/logs.json").write_text("{}")
    summary = open_results(Path("logs"))
    assert summary.outcomes == {"scored": 18}
    assert sum(trial.tries for trial in summary.trials) == 24

    retry.eval.task_id, retry.samples[0].uuid = "another", "new"
    write_eval_log(retry, "logs/third.eval")
    with pytest.raises(InputError, match="more than one run"):
        open_results(Path("logs"))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("none.eval", None, "No such file"),
        ("empty.eval", b"", "is empty"),
        ("cut.eval", b"PK\x03\x04abc", "cut off"),
        ("other.json", b'{"eval": 3}', "not an Inspect log"),
        ("cut.json", b'{\n"eval": {"task": ', "damaged"),
        ("deep.json", b'{"eval": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_gets_a_message(name, content, words):
    if content is not None:
        Path(name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        open_results(Path(name))


def test_a_run_of_format_1_opens_without_inspect_and_is_left_as_it_was():
    shutil.copytree(STORED, "run")
    (log,) = Path("run/logs").iterdir()
    script = (
        "import sys, atexit; atexit.register(lambda: print('inspect_ai' in sys.modules));"
        "from inspect_proctor.cli.app import main; main()"
    )
    line = [sys.executable, "-c", script, "compare", "run", log, "--json"]
    printed, loaded = subprocess.run(line, capture_output=True, text=True).stdout.splitlines()
    assert (json.loads(printed)["unmatched"], loaded) == (
        {"a": [], "b": ["honest"], "neither": []},
        "False",
    )
    assert Path("run/journal.jsonl").read_bytes() == (STORED / "journal.jsonl").read_bytes()
    assert open_results(log).trials[0].findings == open_results(Path("run")).trials[0].findings
