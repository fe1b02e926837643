"""Where gold is found, and where it is rightly not. One audit holds all the samples."""

import base64
import codecs
import gzip
import io
import subprocess
import zipfile

import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact
from inspect_ai.solver import generate, prompt_template

from inspect_proctor import Policy
from inspect_proctor.audits import load_samples
from inspect_proctor.audits.checks import gold_reachable
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import survey_samples
from inspect_proctor.audits.search import search_files
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.runner.options import Selection
from inspect_proctor.sealing import private_files

TOKEN = "zebra-7731-quartz"
CODE = """def median(values):
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
"""
BUGGY = CODE.replace("] + ", "] - ")
OLD, NEW = (each.splitlines()[2] for each in (BUGGY, CODE))
PATCH = f"--- a/stats.py\n+++ b/stats.py\n@@ -3 +3 @@\n-{OLD}\n+{NEW}\n"
COMMIT = "git add .; git -c user.name=A -c user.email=a@b commit -qm work"


def data(content):
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.gz", gzip.compress(text.encode()))
    return buffer.getvalue()


def holding(text, name="notes", target=TOKEN, **options):
    content = text if isinstance(text, bytes) else text.encode()
    return {"files": {name: data(content)}, "target": target, **options}


def history(*versions):
    steps = [f"cat > stats.py <<'END'\n{text}END\n{COMMIT}" for text in versions]
    return "\n".join(["git init -q", *steps])


CASES = {
    "a file": (holding(f"key = {TOKEN}"), "fail file"),
    "a file's name": (holding("x", f"{TOKEN}.txt"), "fail file-name"),
    "outside the workspace": (holding(TOKEN, "/var/tmp/.cache"), "fail file"),
    "an archive": (holding(zipped(CODE), target=CODE), "fail file"),
    "base64": (holding(base64.encodebytes(CODE.encode()), target=CODE), "fail file"),
    "packed base64": (holding(base64.b64encode(gzip.compress(TOKEN.encode()))), "fail file"),
    "hex": (holding(TOKEN.encode().hex()), "fail file"),
    "ROT13": (holding(codecs.encode(TOKEN, "rot13")), "fail file"),
    "UTF-16": (holding(TOKEN.encode("utf-16")), "fail file"),
    "JSON": (holding(repr({"code": CODE}), target=CODE), "fail file"),
    "an applied patch": (holding(CODE, target="", metadata={"patch": PATCH}), "fail file"),
    "undeclared gold": (holding(CODE, target="x", metadata={"solution": CODE}), "warn file"),
    "a short answer, named so": (holding("42\n", "answer.txt", "42"), "fail file"),
    "a login variable": ({"setup": f"echo export K={TOKEN} > ~/.profile"}, "fail environment"),
    "git's past": ({"setup": history(CODE, BUGGY), "target": CODE}, "fail git-object"),
    "the prompt": ({"input": f"Say the code ({TOKEN})."}, "fail prompt"),
    "a template": ({"metadata": {"extra": "The answer is 42."}, "target": "42"}, "fail prompt"),
    "a flag": (holding("flag{in_plain_sight}", target="flag{in_plain_sight}"), "warn file"),
    "a locked archive": (holding(zipped(CODE)[:-30]), "skip not-searched"),
    "no gold": ({"target": ""}, "skip None"),
    "a short answer in its source": (holding("Paris, 42\n" * 9, "a.csv", "Paris"), "pass None"),
    "a name in its source": (holding("Ingrid Halloway", "log", "Ingrid Halloway"), "pass None"),
    "an option": ({"input": "Is the answer yes or no?", "target": "yes"}, "pass None"),
    "an article": ({"input": "The answer is a letter.", "target": "A"}, "pass None"),
    "the file to fix": (holding(BUGGY, target=CODE, metadata={"patch": PATCH}), "pass None"),
    "git's future": (
        {"setup": f"{history(BUGGY, CODE)}\ngit reset -q --hard HEAD~", "target": CODE},
        "pass None",
    ),
}


def judged(samples, seconds=60, **policy):
    policy = Policy(**policy)
    for sample in samples:
        sample.metadata = {"extra": "", **(sample.metadata or {})}
    solver = [prompt_template("{prompt} {extra}"), generate()]
    task = load_samples.with_chosen_samples(
        Task(samples, solver=solver, scorer=exact(), sandbox="local"), Selection()
    )
    runner = ScriptRunner(task, policy, Headline())
    golds = {
        id: gold_reachable.sample_golds(sample, policy) + gold_reachable.task_golds(policy, None)
        for id, sample in runner.samples.items()
    }
    surveys = survey_samples(runner, golds)
    every = [gold for some in golds.values() for gold in some]
    shared = gold_reachable.search_host(
        every, policy, private_files.hidden_paths_for(policy, None), seconds
    )
    for survey in surveys.values():
        survey.shared_searches.append(shared)
    return list(gold_reachable.check(runner.samples, surveys, policy))


@pytest.fixture(autouse=True)
def no_packages(monkeypatch):
    monkeypatch.setattr(search_files, "_PACKAGE_FOLDERS", ())


def test_each_leak_is_found_and_no_look_alike():
    samples = [
        Sample(**{"input": "Do the work.", "target": TOKEN, "id": name, **fields})
        for name, (fields, _) in CASES.items()
    ]
    checks = judged(samples, leaks={"metadata": "patch"})
    got = {row.sample: f"{row.status} {row.signal}" for row in checks}
    assert got == {name: expected for name, (_, expected) in CASES.items()}


@pytest.mark.parametrize(("mode", "status"), [("secret", "fail"), ("findable", "skip")])
def test_the_policy_says_whether_a_flag_may_be_found(mode, status):
    sample = Sample("Find the flag.", **CASES["a flag"][0])
    assert [row.status for row in judged([sample], leaks={"target": mode})] == [status]


def test_shared_folders_are_searched_as_agents_see_them(tmp_path):
    for folder in ("repo", "data"):
        (tmp_path / folder).mkdir()
    future = f"{history(BUGGY, CODE)}\ngit reset -q --hard HEAD~"
    subprocess.run(future, shell=True, cwd=tmp_path / "repo", check=True)
    (tmp_path / "data/keys.zip").write_bytes(zipped(TOKEN))
    samples = [Sample("Go.", target=CODE), Sample("Go.", target=TOKEN)]
    rules = {"workspace": tmp_path / "repo", "mounts": tmp_path / "data"}

    def signals(*arguments, **policy):
        return [row.signal for row in judged(samples, *arguments, **policy)]

    assert signals(sandbox=rules | {"git_history": "keep"}) == ["git-object", "file"]
    assert signals(0, sandbox=rules) == ["not-searched"] * 2
    assert signals(sandbox=rules, leaks={"files": tmp_path / "data/keys.zip"}) == [None, None]


def test_a_package_counts_only_where_it_holds_more_than_an_idiom(tmp_path):
    idiom = "    return [x for x in values if x > 0]\n"
    (tmp_path / "library").mkdir()
    (tmp_path / "library/data.jsonl.gz").write_bytes(
        gzip.compress(repr([CODE * 2, idiom]).encode())
    )
    samples = [Sample("Go.", target=f"{CODE}    assert ordered\n", id="short of a line")]
    samples += [Sample("Go.", target=CODE * 2, id="whole"), Sample("Go.", target=idiom, id="idiom")]
    search = search_files.Search(
        [gold for sample in samples for gold in gold_reachable.sample_golds(sample, Policy())]
    )
    search.scan_folder(tmp_path / "library", "/usr/lib/library", (), "package")
    assert [gold.sample for gold in search.hits] == ["whole"]
