"""Every path that a command writes, taken from the command line's own definition."""

import shutil
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
import typer

from inspect_proctor.cli.app import app
from inspect_proctor.cli.paths import Written, declared_paths
from inspect_proctor.files import kinds

FORMATS = Path(__file__).parents[1] / "formats"
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, modelapi
from inspect_ai.scorer import exact

@modelapi(name="paris")
class Scripted(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        output = ModelOutput.from_content("scripted", "Paris")
        output.usage = ModelUsage(total_tokens=2)
        return output

@task
def capital():
    return Task([Sample("Capital of France?", target="Paris")], scorer=exact())

def choose(prompt):
    return "ANSWER: A"
"""
PLAN = """
question = "Does it matter?"
draws = 2
models = ["paris/scripted"]
conditions = ["standard", "told"]
tasks = [{ task = "task.py" }]
"""
# Each command's arguments besides the output under test, which comes last. A command
# that gains an output has to be added here.
COMMANDS = {
    "demo": "",
    "init": "task.py --force",
    "audit": "task.py",
    "run": "task.py --model paris/scripted --display none",
    "report": "run",
    "experiment run": "plan.toml --display none",
    "experiment analyze": "experiment",
    "forks run": "cases.jsonl --candidate task.py@choose --limit 1 --display none",
    "forks cut": "experiment/runs/0001 --step 1 --record 0",
    "vault init": "{new}",
    "vault export": "vault --key the.key",
    "gateway": "--port 0 --policy web.toml",
}
GUARDED = [
    *("the.key", "home/.config/proctor/keys/a.key", "home/.config/proctor/keys/new"),
    *("vault", "vault/vault.age", "vault/.gitignore", "vault/uses", "vault/uses/new.age"),
    *("task.py", "README.md", "questions.csv", "index.html"),
    *("run/proctor-run.json", "run/journal.jsonl", "run/reviews.jsonl", "run/logs", "log.eval"),
    *("experiment/cells.csv", "experiment/design.json", "experiment/runs/0001"),
    *("link-to-key", "hard-link-to-task", "link-to-reviews", "link-to-vault/vault.age"),
]


def commands(group=None, words=()):
    group = group or typer.main.get_group(app)
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


def outputs():
    for name, command in commands():
        declared = declared_paths(command.callback)
        for parameter in command.params:
            if isinstance(use := declared.get(parameter.name), Written):
                flag = parameter.opts[0] if parameter.opts[0].startswith("-") else None
                yield pytest.param(name, flag, use.kind, id=f"{name} {flag or parameter.name}")


def mentions_path(hint):
    return hint is Path or any(map(mentions_path, get_args(hint)))


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def project(monkeypatch):
    monkeypatch.delenv("PROCTOR_VAULT_KEY", raising=False)
    for name, stored in [
        ("run", "run-1/run"),
        ("vault", "vault-1"),
        ("experiment", "experiment-1"),
    ]:
        shutil.copytree(FORMATS / stored, name)
    Path("home/.config/proctor/keys").mkdir(parents=True)
    for name in ("the.key", "home/.config/proctor/keys/a.key"):
        shutil.copy(FORMATS / "vault-1-throwaway.key", name)
    shutil.copy(FORMATS / "cases-1.jsonl", "cases.jsonl")
    shutil.copy(next(Path("run/logs").iterdir()), "log.eval")
    for name, text in {
        "task.py": TASK,
        "plan.toml": PLAN,
        "web.toml": '[network]\nallow = ["docs.test"]\n',
        "README.md": "# My evaluation\n",
        "questions.csv": "id,question,answer\nq1,What is 1 plus 1?,2\n",
        "index.html": "<!doctype html>\n<title>Proctor</title>\n",
    }.items():
        Path(name).write_text(text)
    Path("link-to-key").symlink_to("the.key")
    Path("link-to-reviews").symlink_to("run/reviews.jsonl")
    Path("link-to-vault").symlink_to("vault")
    Path("hard-link-to-task").hardlink_to("task.py")


def test_every_path_parameter_is_declared_as_read_or_written():
    undeclared = [
        f"{name} {parameter.name}"
        for name, command in commands()
        for parameter in command.params
        if parameter.metavar in ("FILE", "DIR")
        or mentions_path(get_type_hints(command.callback).get(parameter.name))
        if parameter.name not in declared_paths(command.callback)
    ]
    assert undeclared == []


@pytest.mark.parametrize("name, flag, kind", list(outputs()))
def test_no_output_harms_a_key_a_vault_a_task_or_a_run(
    project, in_process, monkeypatch, name, flag, kind
):
    def line(path):
        rest = COMMANDS[name].format(new="new-vault" if flag else "").split()
        return [*name.split(), *rest, *([flag] if flag else []), path]

    before = snapshot()
    for path in GUARDED:
        if kind is kinds.KEY and "key" in path:
            continue  # That is where keys belong. One that is there is used, as shown below.
        assert path in in_process(*line(path), status=2).err
        assert snapshot() == before, path

    # The same command succeeds with a new path, and knows what it wrote there.
    if name == "demo":
        return  # It takes many seconds. test_commands.py runs it with a new folder.
    monkeypatch.setattr(
        "inspect_proctor.gateway.proxy.standalone.StandaloneProxy.serve_until_signalled",
        lambda server, _: server._listener.close(),
    )
    in_process(*line("fresh.jsonl"))
    assert Path("fresh.jsonl").exists()
    if isinstance(kind, kinds.FileKind):
        assert kind.matches(Path("fresh.jsonl"))
    if kind is kinds.KEY:
        in_process("vault", "init", "another", "--key", "the.key")
    assert {path: data for path, data in snapshot().items() if path in before} == before


@pytest.mark.parametrize("key", ["network.record", "leaks.queries"])
def test_a_policy_cannot_aim_its_files_at_them_either(project, in_process, key):
    # The key of remembered queries in "the" would be "the.key".
    for path in [*GUARDED, "the"] if key == "leaks.queries" else GUARDED:
        Path("aimed.toml").write_text(f'network.allow = ["docs.test"]\n{key} = "{path}"\n')
        before = snapshot()
        assert key in in_process("gateway", "--port", 0, "--policy", "aimed.toml", status=2).err
        assert snapshot() == before, path
    run = ["run", *COMMANDS["run"].split(), "--policy", "aimed.toml"]
    assert key in in_process(*run, status=2).err


def test_the_demo_refuses_another_run_before_it_starts(project, in_process):
    refusal = in_process("demo", "--out", "run", status=2).err
    assert "holds another run" in refusal and "Running" not in refusal


def test_a_page_cannot_take_the_place_of_a_record_of_the_run_that_makes_it(project, in_process):
    line = ["forks", "run", *COMMANDS["forks run"].split(), "--out", "new"]
    assert "a run's records" in in_process(*line, "--html", "new/journal.jsonl", status=2).err
    assert not Path("new").exists()
