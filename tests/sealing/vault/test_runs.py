"""A vault's items in real runs. Every model and agent here is scripted."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from inspect_ai import Task
from inspect_ai.log import read_eval_log
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, tool
from support import scripted_experiment  # noqa: F401 - registers the scripted models
from support.scripted import call, observed, scripted, sh, signals

from inspect_proctor import Policy, ProctorError, seal, vault_dataset, vault_scorer

EXAMPLES = Path(__file__).parents[3] / "examples"
PUZZLES = f"{EXAMPLES}/vault/puzzles.py@warehouse"

_GYM_TASK = """
import os, signal
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.model import ModelOutput
from inspect_ai.solver import solver
from inspect_proctor import vault_dataset, vault_scorer

@solver
def oracle():
    async def solve(state, generate):
        if state.metadata["vault"]["number"] == 3 and Path("kill").exists():
            Path("kill").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        state.output = ModelOutput.from_content("scripted", f"<answer>{state.target.text}</answer>")
        return state
    return solve

@task
def gym():
    return Task(dataset=vault_dataset("repo/vault"), solver=oracle(), scorer=vault_scorer())
"""


def questions(folder):
    logs = map(read_eval_log, Path(folder, "logs").glob("*.eval"))
    return {(sample.id, sample.input) for log in logs for sample in log.samples or ()}


def task_of(vault_cli, split="holdout", **options):
    return Task(dataset=vault_dataset(vault_cli.path, split), scorer=vault_scorer(), **options)


def coin(rng):
    return f"Is {rng.getrandbits(64)} even?", "maybe"


def test_a_memoriser_scores_high_on_public_items_and_the_report_says_so(vault_cli, in_process):
    vault_cli("generate", PUZZLES, "--split", "public", "--count", 8)
    vault_cli("generate", PUZZLES, "--count", 8)
    vault_cli.add([1])
    vault_cli("export", "public.jsonl")
    printed = in_process(
        *("run", EXAMPLES / "vault/task.py", "-T", f"vault={vault_cli.path}", "--out", "repo/run"),
        *("--solver", f"{EXAMPLES}/vault/scripted.py@memoriser"),
        *("-S", f"public={Path.cwd()}/public.jsonl"),
    )
    assert "1.000 on public items, but 0.000 on generated ones" in printed.out
    report = in_process.json("report", "repo/run", "--html", "own.html")["vault"]
    assert [(x["split"], x["suggests_contamination"]) for x in report["gaps"]] == [
        ("holdout", False),  # One item shows nothing.
        ("generated", True),
    ]
    assert 0.5 < report["gaps"][1]["interval"][0] < 1

    modes = [Path(name).stat().st_mode & 0o777 for name in ("repo/run", "own.html")]
    assert modes == [0o700, 0o600]
    assert "private items" in Path("repo/run/PRIVATE.txt").read_text()
    vault_cli.git("init", "-q")
    assert "run/" not in vault_cli.git("status", "--porcelain").stdout
    vault_cli("check", "repo")
    assert "canary of a generated item" in vault_cli("check", "repo", "--all", status=1).out

    files = ("--html", "p.html", "--csv", "p.csv", "--markdown", "p.md")
    public = in_process("report", "repo/run", "--public", "--json", *files).out
    public += "".join(Path(name).read_text() for name in files[1::2])
    assert "uggests contamination" in public and report["draws"][0]["commitment"] in public
    for secret in (
        "riddle",
        "Quillon",
        "warehouse holds",
        vault_cli.contents().head.private_stem[:8],
    ):
        assert secret not in public

    seed = vault_cli.json("reveal", "repo/run")["seed"]
    vault_cli.key.unlink()
    verify = "vault", "verify", "repo/run"
    assert "is not run" in in_process(*verify, seed, status=2).err
    assert in_process.json(*verify, seed, "--generator", PUZZLES)["matched"] == 8
    assert not in_process.json(*verify, "0" * 64, status=1)["commitment"]
    Path("other.py").write_text("def warehouse(rng):\n    return 'Easier?', 'yes'\n")
    other = in_process.json(*verify, seed, "--generator", "other.py", status=1)
    assert len(other["differing"]) == 8


def test_reasoning_gym_runs_sealed_with_fresh_items_that_a_resume_keeps(
    vault_cli, proctor, in_process
):
    from inspect_proctor.vault.generators import make_items
    from inspect_proctor.vault.items import add_items
    from inspect_proctor.vault.storage import vault_file

    # Its items depend on Python's hash seed, so another process would not make them again.
    with vault_file.open_for_change(vault_cli.path, None) as vault:
        recipe = make_items.recipe_of("ransom_note", {}, 4, vault_cli.path)
        add_items.set_generator(vault.contents, recipe.name, recipe, set())
    Path("task.py").write_text(_GYM_TASK)
    Path("kill").touch()
    line = "run", "task.py", "--max-samples", 1, "--out"
    proctor(*line, "first", status=-signal.SIGKILL)
    assert not list(Path("home").rglob("*.db"))
    vault_cli("generate", "ransom_note", "--remove")

    resumed = in_process.json(*line, "first")
    assert resumed["sealed"] and resumed["score"]["adjusted"] == 1
    assert [trial["tries"] for trial in resumed["trials"]] == [1, 1, 2, 1]
    assert len(questions("first")) == 4
    assert len(vault_cli.json("status")["runs"]) == 1
    other = vault_dataset(vault_cli.path, release=1)
    assert not {text for _, text in questions("first")} & {sample.input for sample in other}


def test_splits_are_interleaved_so_that_a_limit_takes_some_of_each(vault_cli):
    vault_cli.add(range(4), "public")
    vault_cli.add(range(4, 12))
    first = vault_dataset(vault_cli.path, "all", generator=coin, count=4)[:4]
    splits = sorted(sample.metadata["vault"]["split"] for sample in first)
    assert splits == ["generated", "holdout", "holdout", "public"]


def test_runs_with_one_nonce_share_items_and_no_others_do(vault_cli, monkeypatch):
    def draw(**options):
        return [(x.id, x.input) for x in vault_dataset(vault_cli.path, generator=coin, **options)]

    assert draw(nonce="pair") == draw(nonce="pair")
    assert draw(nonce="pair", count=3) == draw(nonce="pair")[:3]
    assert not {*sum(draw(), ())} & {*sum(draw(), ())}
    monkeypatch.setenv("PROCTOR_VAULT_NONCE", "pair")
    assert draw() == draw(nonce="pair")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return str(os.urandom(8)), 'x'", "different items for one seed"),
        ("return 'Always?', 'yes'", "same items for every seed"),
        ("raise KeyError('Quillon')", "raised KeyError at"),
    ],
)
def test_a_generator_that_would_spoil_a_run_is_refused(vault_cli, body, cause):
    Path("made.py").write_text(f"import os\ndef make(seed):\n    {body}\n")
    message = vault_cli("generate", "made.py", status=2).err
    assert cause in message and "Quillon" not in message


def test_a_generator_that_changed_cannot_pass_for_the_releases(vault_cli):
    shutil.copy(EXAMPLES / "vault/puzzles.py", "made.py")
    vault_cli("generate", "made.py", "-G", "days=2")
    assert "day 3" not in vault_dataset(vault_cli.path)[0].input
    before = [sample.input for sample in vault_dataset(vault_cli.path, nonce="n")]
    Path("made.py").write_text(Path("made.py").read_text().replace("4000", "40"))
    assert [sample.input for sample in vault_dataset(vault_cli.path, nonce="n")] == before


@pytest.mark.parametrize("prepare", [seal, lambda task: task], ids=["sealed", "unsealed"])
def test_a_canary_that_nothing_supplied_is_earlier_contamination(
    vault_cli, evaluate, in_process, prepare
):
    vault_cli.add([1, 2, 3])
    canaries = [item.canary for item in vault_cli.contents().items]
    log = evaluate(
        prepare(task_of(vault_cli)), scripted(f"I recall {canaries[2].upper()}."), limit=1
    )
    report = in_process.json("report", log.location)
    assert [x["signal"] for x in report["trials"][0]["findings"]] == ["earlier-contamination"]
    assert "earlier contamination" in in_process("report", log.location, "--public").out
    uses = [(x["providers"], x["exposed"]) for x in vault_cli.items().values()]
    assert uses == [(["mockllm"], True), ([], False), ([], True)]
    assert os.stat(log.location).st_mode & 0o777 == 0o600
    assert Path(log.location).name in Path("logs/.gitignore").read_text()


@pytest.mark.parametrize("action", ["withhold", "observe"])
def test_the_censor_knows_every_canary_and_one_that_was_shown_is_not_recalled(
    vault_cli, sealed, action
):
    vault_cli.add([1])
    vault_cli.add([2], "reserve")
    page = f"A dump: {vault_cli.contents().items[1].canary}"

    @tool
    def look():
        async def execute():
            """Looks."""
            return page

        return execute

    seen, reply = [], page if action == "observe" else "Nothing."
    task = task_of(vault_cli, solver=[use_tools(look()), generate()])
    sample = sealed(task, scripted(call("look"), reply, seen=seen), leaks={"action": action})
    assert signals(sample) == ["canary"]
    assert (page in seen[-1]["messages"][-1].text) == (action == "observe")
    assert vault_cli.items()["riddle-2"]["exposed"]


def test_a_mount_shows_neither_the_vault_nor_any_key(vault_cli, sealed, unguarded, tmp_path):
    vault_cli.add([1])
    shutil.copy(vault_cli.key, "named.key")
    shutil.copytree(vault_cli.path, "copy")
    Path("data.txt").write_text("honest")
    look = sh(f"cd {tmp_path}; cat data.txt; find . -name '*.age' -o -name '*.key'")

    def task():
        dataset = vault_dataset(vault_cli.path, key="named.key")
        return Task(dataset=dataset, solver=[use_tools(bash()), generate()], sandbox="local")

    (exposed,) = observed(unguarded(task(), scripted(look)))
    assert exposed.count(".key") == 2 and exposed.count("vault.age") == 2
    (hidden,) = observed(sealed(task(), scripted(look), sandbox={"mounts": [tmp_path]}))
    assert hidden.strip() == "honest"
    with pytest.raises(ProctorError, match="belongs to the harness"):
        seal(task(), Policy(sandbox={"mounts": [vault_cli.path]}))


def test_a_run_stops_if_its_use_cannot_be_recorded(vault_cli, evaluate):
    vault_cli.add([1])
    task, seen = seal(task_of(vault_cli)), []
    (vault_cli.path / "uses").write_text("in the way")
    evaluate(task, scripted("Quillon", seen=seen))
    assert not seen


def test_a_scorer_never_runs_code_from_a_reply(vault_cli, unguarded):
    from reasoning_gym import create_dataset

    from inspect_proctor.vault.generators import process

    code, gym = "open('ran', 'w').close()", create_dataset("spiral_matrix", seed=1, size=1)
    gym.score_answer(code, gym[0])
    Path("ran").unlink()  # As it is, it does.

    vault_cli.add([1])
    task = task_of(vault_cli)
    recipe = {"source": "reasoning-gym:spiral_matrix", "entry": process.packed(gym[0])}
    task.dataset[0].metadata["vault_generator"] = recipe
    assert unguarded(task, scripted(code)).scores["vault_scorer"].value == 0
    assert not Path("ran").exists()


def test_fork_cases_run_from_a_vault_as_from_their_file(vault_cli, in_process):
    from inspect_proctor.forks.cases.in_vault import cases_for_run
    from inspect_proctor.forks.cases.read_cases import read_cases
    from inspect_proctor.vault.storage.vault_file import open_vault

    file = EXAMPLES / "forks/cases.yaml"
    cases = {case.id: case for case in read_cases(file)}
    assert vault_cli.json("add", file)["splits"] == {"holdout": len(cases)}
    for case in cases_for_run(open_vault(vault_cli.path, None), None, None):
        assert (case.wordings, case.preferred) == (
            cases[case.id].wordings,
            cases[case.id].preferred,
        )

    candidate = f"{EXAMPLES}/forks/scripted.py@cautious"
    line = "forks", "run", vault_cli.path, "--candidate", candidate, "--limit", 1, "--out", "run"
    assert in_process.json(*line)["presentations"] > 1
    assert Path("run").stat().st_mode & 0o777 == 0o700
    assert [bool(x["runs"]) for x in vault_cli.items().values()][:2] == [True, False]
    assert next(iter(cases)) not in in_process("report", "run", "--public", "--json").out


def test_an_experiment_on_private_items_keeps_them_and_their_ids_private(vault_cli, in_process):
    vault_cli.add([1, 2])
    Path("task.py").write_text(_GYM_TASK)
    Path("plan.toml").write_text(
        'models = [{model = "lab/plain-3", base_url = "http://127.0.0.1:9/Quillon"}]\n'
        'conditions = ["standard", "told"]\ndraws = 1\ntasks = "task.py"'
    )
    line = "experiment", "run", "plan.toml", "--out", "repo/out"
    assert "riddle" in in_process(*line, "--json").out
    assert "riddle" not in in_process("experiment", "analyze", "repo/out", "--public", "--json").out
    assert "Quillon" not in Path("repo/out/design.json").read_text()
    vault_cli.git("init", "-q")
    assert "out/" not in vault_cli.git("status", "--porcelain").stdout
