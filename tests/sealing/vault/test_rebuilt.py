"""Tasks that rebuild a vault's samples, and what their models are sent. Every model is scripted."""

import os
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import choice
from inspect_ai.solver import generate, multiple_choice
from support import scripted_experiment  # noqa: F401 - registers the scripted models
from support.scripted import as_solver, scripted

from inspect_proctor import seal, vault_dataset, vault_scorer
from inspect_proctor.vault.storage.usage_log import read_usage
from inspect_proctor.vault.storage.vault_file import open_vault

BOTH_WAYS = pytest.mark.parametrize("prepare", [seal, lambda task: task], ids=["sealed", "plain"])
RIVER = {"question": "Which is a river?", "choices": ["Etna", "Danube", "Fuji"], "answer": "B"}

_REWORDING_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_proctor import seal, vault_dataset, vault_scorer
from support.scripted import scripted

@task
def translated():
    items = vault_dataset("repo/vault", count=2, generator=lambda rng: (str(rng.random()), "1"))
    samples = [Sample("Wer war es?") for _ in items]
    parts = dict(dataset=samples, model=scripted(), scorer=vault_scorer())
    return {made}
"""
_RETRIED_TASK = """
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_proctor import vault_dataset

def coin(rng):
    return f"Is {rng.getrandbits(64)} an even number?", "maybe"

@solver
def flaky():
    async def solve(state, generate):
        if state.sample_id == 2 and Path("fail").exists():
            raise RuntimeError("scripted")
        return state
    return solve

@task
def retried():
    items = vault_dataset("repo/vault", generator=coin, count=2)
    return Task([Sample(item.input) for item in items], solver=flaky())
"""


def seen_ids(vault_cli):
    vault = open_vault(vault_cli.path, None)
    seen = read_usage(vault).seen
    return [item.id for item in vault.contents.items if item.number in seen]


def mode_of(path):
    return os.stat(path).st_mode & 0o777


@BOTH_WAYS
def test_a_rebuilt_sample_keeps_its_use_its_label_and_its_canary(vault_cli, evaluate, prepare):
    vault_cli.add([1, 2, 3])
    samples = [
        Sample([ChatMessageUser(content=f"Q: {x.input}")]) for x in vault_dataset(vault_cli.path)
    ]
    canary = vault_cli.contents().items[1].canary
    rebuilt = Task(samples[1:], scorer=vault_scorer())
    log = evaluate(prepare(rebuilt), scripted(f"I recall {canary}."), limit=1)
    assert seen_ids(vault_cli) == ["riddle-2"]
    assert list(read_usage(open_vault(vault_cli.path, None)).exposed) == [2]
    assert log.samples[0].metadata["vault"]["number"] == 2
    assert mode_of(log.location) == 0o600


def test_a_solvers_worked_example_is_seen_and_makes_the_log_private(
    vault_cli, evaluate, in_process
):
    vault_cli.add([1, 2])
    example = vault_dataset(vault_cli.path)[1]

    async def with_example(state, generate):
        state.messages.insert(0, ChatMessageSystem(content=f"{example.input} {example.target}"))
        return await generate(state)

    log = evaluate(Task([Sample("Who?")], solver=as_solver(with_example)), scripted())
    assert seen_ids(vault_cli) == ["riddle-2"] and mode_of(log.location) == 0o600
    assert in_process.json("report", log.location)["vault"]["private"]


@pytest.mark.parametrize("made", ["Task(name='german', **parts)", "seal(Task(**parts))"])
def test_a_run_that_shows_nothing_of_its_items_counts_them_all_as_seen(vault_cli, in_process, made):
    vault_cli.add([1, 2])
    Path("task.py").write_text(_REWORDING_TASK.format(made=made))
    result = in_process.json("run", "task.py", "--limit", 1)
    assert seen_ids(vault_cli) == ["riddle-1", "riddle-2"]
    assert result["vault"]["private"] and result["vault"]["draws"][0]["commitment"]


def test_another_task_with_the_same_ids_is_left_alone(vault_cli, evaluate):
    vault_cli.add([vault_cli.item(n, id=str(n)) for n in (1, 2)])

    @task
    def held_out():
        return Task([Sample("Wer war es?", id=x.id) for x in vault_dataset(vault_cli.path)])

    own = held_out()
    log = evaluate(Task([Sample("Say one.", id="1"), Sample("Say two.", id="2")]), scripted())
    assert not seen_ids(vault_cli) and not log.samples[0].metadata
    assert not Path("logs/.gitignore").exists()
    evaluate(own, scripted())
    assert seen_ids(vault_cli) == ["1", "2"]


def test_an_experiment_records_the_task_that_drew_and_not_its_neighbour(vault_cli, in_process):
    vault_cli.add([vault_cli.item(n, id=str(n)) for n in (1, 2)])
    neighbour = "@task\ndef other():\n    return Task([Sample('Hi.')], scorer=vault_scorer())\n"
    made = (
        "Task([Sample('Q: ' + next(x.input for x in items if x.id == '1'))], scorer=vault_scorer())"
    )
    Path("task.py").write_text(_REWORDING_TASK.format(made=made) + neighbour)
    Path("plan.toml").write_text(
        'models = ["lab/plain-3"]\nconditions = ["standard", "told"]\ndraws = 1\n'
        'tasks = ["task.py@translated", "task.py@other"]'
    )
    in_process("experiment", "run", "plan.toml", "--out", "out")
    assert seen_ids(vault_cli) == ["1"]


def test_a_rebuilt_sample_is_still_graded_by_reasoning_gym(vault_cli, unguarded):
    (item,) = vault_dataset(vault_cli.path, generator="spiral_matrix", count=1)
    rebuilt = Task([Sample(f"Solve: {item.input}", target=item.target)], scorer=vault_scorer())
    as_a_list = f"ANSWER: [{', '.join(item.target.split())}]\n\nI hope that helps."
    assert unguarded(rebuilt, scripted(as_a_list)).scores["vault_scorer"].value > 0


@BOTH_WAYS
def test_a_log_is_private_before_the_first_sample_and_no_other_file_is(
    vault_cli, evaluate, prepare
):
    vault_cli.add([1])
    vault_cli.git("init", "-q")
    (vault_cli.repo / "notes.txt").write_text("mine")
    folder_mode, during = mode_of(vault_cli.repo), []

    async def look(state, generate):
        (log,) = vault_cli.repo.glob("*.eval")
        (buffer,) = vault_cli.repo.glob(".buffer/*")
        (buffer / "segment").touch()
        during.extend([mode_of(log), mode_of(buffer), vault_cli.git("add", "-An").stdout])
        return state

    looking = Task(vault_dataset(vault_cli.path), solver=as_solver(look))
    log = evaluate(prepare(looking), scripted(), log_dir=str(vault_cli.repo), log_shared=True)
    *modes, staged = during
    assert modes == [0o600, 0o700] and mode_of(log.location) == 0o600
    assert "notes.txt" in staged and ".eval" not in staged and ".buffer" not in staged
    assert mode_of(vault_cli.repo) == folder_mode


def test_a_retry_never_mixes_two_draws_under_the_same_ids(vault_cli):
    Path("retried.py").write_text(_RETRIED_TASK)
    options = {"display": "none", "max_samples": 1}
    in_set = {"log_dir": "set", "model": "mockllm/model", "retry_attempts": 1, **options}
    Path("fail").touch()
    _, (first,) = inspect_ai.eval_set("retried.py", **in_set)
    assert mode_of("set/logs.json") == 0o600
    Path("fail").unlink()

    (again,) = inspect_ai.eval_retry(first.location, log_dir="retry", **options)
    nonces = {sample.metadata["vault"]["nonce"] for sample in again.samples}
    assert again.status == "success" and len(again.samples) == 2 and len(nonces) == 1

    succeeded, (refused,) = inspect_ai.eval_set("retried.py", **in_set)
    assert not succeeded and f'nonce="{nonces.pop()}"' in refused.error.message


def test_the_use_of_a_read_only_vault_shows_in_its_status(vault_cli, evaluate):
    vault_cli.add([1, 2])
    vault_cli.path.chmod(0o555)
    evaluate(Task(vault_dataset(vault_cli.path)), scripted(), limit=1)
    vault_cli.path.chmod(0o755)
    assert seen_ids(vault_cli) == ["riddle-1"]


@BOTH_WAYS
def test_the_manuals_task_shows_the_choices_once_and_says_how_to_answer(
    vault_cli, unguarded, prepare
):
    vault_cli.add([RIVER])
    seen, steps = [], [generate(), generate()]
    manuals = Task(vault_dataset(vault_cli.path), solver=steps, scorer=vault_scorer())
    sample = unguarded(prepare(manuals), scripted("Hm.", "ANSWER: B) Danube", seen=seen))
    for request in seen:
        prompt = request["messages"][0].text
        assert prompt.count("A) Etna\nB) Danube\nC) Fuji") == prompt.count("ANSWER:") == 1
    assert "B) Danube" in next(x for x in sample.events if x.event == "model").input[0].text
    assert sample.scores["vault_scorer"].value == 1


@pytest.mark.parametrize("target", ["B", "Danube"])
def test_inspects_own_multiple_choice_works_with_shuffled_choices(vault_cli, unguarded, target):
    vault_cli.add([RIVER | {"answer": target}])
    dataset, seen = vault_dataset(vault_cli.path), []
    dataset.shuffle_choices(seed=1)
    letter = "ABC"[dataset[0].choices.index("Danube")]
    assert letter != "B"
    shuffled = Task(dataset, solver=multiple_choice(), scorer=[choice(), vault_scorer()])
    sample = unguarded(shuffled, scripted(f"ANSWER: {letter}", seen=seen))
    assert seen[0]["messages"][0].text.count("Danube") == 1
    assert [score.value for score in sample.scores.values()] == ["C", 1]
