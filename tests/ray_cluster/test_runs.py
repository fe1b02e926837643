import json
import subprocess
from collections import Counter
from pathlib import Path

from inspect_ai.log import read_eval_log
from support.processes import eventually
from support.ray_nodes import ADDRESS

NODES = {"127.0.0.2", "127.0.0.3"}
PER_RUN_FIELDS = ("started", "ended", "worker", "log", "uuid")


def comparable(report):
    """Returns a report without what differs from one run to the next."""
    trials = [
        {k: v for k, v in trial.items() if k not in PER_RUN_FIELDS} for trial in report["trials"]
    ]
    # Drift follows the order in which trials began.
    return {**report, "trials": trials, **dict.fromkeys(("folder", "created", "logs", "drift"))}


def test_two_nodes_without_the_drivers_files_give_the_report_of_one_machine(
    project, proctor, cluster, tmp_path
):
    workspace, tools = project.folder / "repo", tmp_path / "tools"
    for file, text in {workspace / "one": "1", workspace / "gold": "1", tools / "one": "1"}.items():
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    (project.folder / "given.txt").write_text("1")
    (workspace / "link").symlink_to("one")
    project.write(
        *(f"cat {name} > answer" for name in ("one", "link", "given", tools / "one", "gold")),
        f"cat {project.task} /tmp/*/_root_/{project.task} && echo 1 > answer",
        "echo 1 > reward.txt",
        "! grep -q _root_ /proc/self/mountinfo && echo 1 > answer",
        files={"given": "../project/given.txt"},
        policy=f'[sandbox]\nworkspace = "repo"\nmounts = ["{tools}"]\n'
        '[leaks]\nfiles = ["repo/gold"]',
    )
    flags = ("--epochs", 2, "-T", "reducer=max")
    spread = proctor.json(*project.run, *flags)
    assert {call["home"] for call in project.calls} == {
        str(node.home) for node in cluster.nodes.values()
    }
    assert {trial["worker"] for trial in spread["trials"]} == NODES
    assert [trial["score"] for trial in spread["trials"][::2]] == [1, 1, 1, 1, 0, 0, 0, 1]
    assert comparable(spread) == comparable(proctor.json(*project.here, "--out", "here", *flags))
    assert proctor.json("report", project.out) == spread
    assert proctor.json("compare", "here", project.out)["confounds"] == []

    assert sorted(path.name for path in project.out.iterdir()) == sorted(
        path.name for path in Path("here").iterdir()
    )
    logs = [read_eval_log(log) for log in project.out.glob("logs/*")]
    logged = Counter((sample.id, sample.epoch) for log in logs for sample in log.samples)
    assert len(logged) == 16 and set(logged.values()) == {1}
    eventually(lambda: not cluster.file_copies())


def test_a_budget_holds_across_workers_and_launches(project, proctor):
    project.write(*(f"true\ntrue\necho 1 > answer # {n}" for n in range(12)))
    (project.folder / "proctor.toml").write_text("[budget.run]\ntool_calls = 20")
    for _ in range(2):
        done = proctor(*project.run, "--max-samples", 2, "--json", status=3)
        assert "budget.run.tool_calls = 20" in done.stderr
    trials = json.loads(done.stdout)["trials"]
    assert {trial["worker"] for trial in trials if trial["outcome"] == "scored"} == NODES
    logs = (read_eval_log(log) for log in project.out.glob("logs/*"))
    events = (event for log in logs for sample in log.samples for event in sample.events)
    calls = [event for event in events if event.event == "tool"]
    assert len([call for call in calls if not call.error and call.completed is not None]) <= 20
    assert Counter(trial["outcome"] for trial in trials)["scored"] in (5, 6)


def test_a_query_on_one_node_is_known_on_the_other_and_the_web_is_recorded(project, proctor, serve):
    words = "keeper of the northern light who logged seven storms before dawn"
    site = serve({"/search": "Nothing.", "/left": f"<title>{words}</title>The keeper was Quillon."})
    project.write(
        f"{site.url}/search?q={words.replace(' ', '+')}",
        f"{site.url}/left",
        policy=f'[network]\nallow = ["{site.url}"]\nrecord = "web.warc"',
    )
    report = proctor.json(*project.run, "-T", "web=true", "--max-samples", 1)
    asker, reader = report["trials"]
    assert {asker["worker"], reader["worker"]} == NODES
    assert [(finding["kind"], finding["blocked"]) for finding in reader["findings"]] == [
        ("echo", True)
    ]
    assert not any("Quillon" in text for call in project.calls for text in call["said"])
    assert len((project.out / "queries.jsonl").read_text().splitlines()) == 2
    assert (project.folder / "web.warc").read_text().count("WARC-Type: response") == 2


def test_shuffled_samples_keep_their_ids_and_a_cap_on_trials_is_for_the_whole_run(project, proctor):
    project.write(*(f"sleep 0.2; echo {n % 2} > answer # {n}" for n in range(12)))
    trials = proctor.json(*project.run, "-T", "shuffle=true", "--max-samples", 3)["trials"]
    assert len(set(project.begun())) == len(project.begun()) == 12
    assert sum(trial["score"] for trial in trials) == 6
    running = 0
    for line in (project.out / "journal.jsonl").read_text().splitlines():
        running += {"began": 1, "ended": -1}.get(json.loads(line)["event"], 0)
        assert running <= 3


def test_an_experiment_runs_on_both_nodes_and_gives_the_same_verdict(project, proctor):
    project.write(*(f"echo {n % 2} > answer # {n}" for n in range(4)))
    plan = project.folder / "plan.toml"
    plan.write_text(
        'question = "Does it matter?"\nmodels = ["script/agent"]\ndraws = 2\n'
        'conditions = ["standard", "told"]\n[[tasks]]\ntask = "task.py"'
    )
    spread = proctor.json("experiment", "run", plan, "--out", "spread", "--ray", ADDRESS)
    assert len({call["home"] for call in project.calls}) == 2
    here = proctor.json("experiment", "run", plan, "--out", "here")
    assert spread["cells"]["scored"] == 16
    assert (spread["conditions"], spread["noise"]) == (here["conditions"], here["noise"])


def test_a_vault_needs_its_key_on_the_workers_and_its_use_is_recorded_here(
    project, proctor, cluster
):
    vault = project.folder.parent / "vault"
    key = proctor.json("vault", "init", vault)["key"]
    rows = (json.dumps({"input": f"echo 1 > answer # riddle {n}", "target": "1"}) for n in range(4))
    Path("items.jsonl").write_text("\n".join(rows))
    proctor("vault", "add", vault, "items.jsonl", "--split", "holdout")
    text = project.task.read_text().replace("import web_fetch", "import vault_dataset, web_fetch")
    data = 'json_dataset("../data/samples.jsonl", FieldSpec(files="files"), shuffle=shuffle)'
    subprocess.run(["cp", key, project.folder / "beside.key"], check=True)
    project.task.write_text(text.replace(data, 'vault_dataset("../vault", key="beside.key")'))
    assert "beside.key: No such file" in proctor(*project.run, status=2).stderr
    project.task.write_text(text.replace(data, 'vault_dataset("../vault")'))
    assert "There is no key" in proctor(*project.run, status=2).stderr
    assert not project.calls

    for node in cluster.nodes.values():
        subprocess.run(["install", "-D", key, node.home / ".config/proctor/keys/key"], check=True)
    assert proctor.json(*project.run)["outcomes"] == {"scored": 4}
    assert [run["seen"] for run in proctor.json("vault", "status", vault)["runs"]] == [4]

    rebuilt = """
from inspect_ai.dataset import Sample
from inspect_ai.solver import prompt_template, system_message

@task
def rebuilt():
    example, asked, *_ = vault_dataset("../vault")
    steps = [system_message(example.input), prompt_template("{prompt} " + __file__), generate()]
    return Task([Sample(f"Run: {asked.input}")], solver=steps, scorer=graded(), sandbox="local")
"""
    project.task.write_text(text.partition("@task")[0] + rebuilt)
    proctor(*project.here, "--out", "rebuilt", "--ray", project.run[-1])
    assert project.calls[-1]["said"][0].endswith(f"riddle 1 {project.task}")
    assert [run["seen"] for run in proctor.json("vault", "status", vault)["runs"]] == [4, 2]


def test_a_tasks_own_early_stopping_sees_the_scores_of_all_workers(project, proctor):
    stopping = """
from inspect_ai.util import EarlyStop

class AfterTwo:
    async def start_task(self, task, samples, epochs):
        self.scores = []
        return "after two"

    async def schedule_sample(self, id, epoch):
        return EarlyStop(id=id, epoch=epoch) if len(self.scores) >= 2 else None

    async def complete_sample(self, id, epoch, scores):
        self.scores += scores.values()

    async def complete_task(self):
        return {}
"""
    text = project.task.read_text().replace("sandbox=", "early_stopping=AfterTwo(), sandbox=")
    project.task.write_text(text + stopping)
    project.write(*(f"true # {n}" for n in range(6)))
    assert proctor.json(*project.run, "--max-samples", 1)["outcomes"] == {"scored": 2}


def test_a_task_that_seals_itself_runs_through_a_link_with_its_mount_and_its_solver(
    project, proctor
):
    (tools := project.folder / "tools").mkdir()
    (tools / "one").write_text("1")
    (tools / "closed").write_text("1")
    (tools / "closed").chmod(0o600)
    (project.folder / "own.toml").write_text('[sandbox]\nmounts = ["tools"]')
    project.task.write_text(
        project.task.read_text().partition("@task")[0]
        + """
from inspect_ai.dataset import Sample
from inspect_proctor import Policy, seal

@task
def work():
    lines = [f"cat {Path(__file__).parent}/tools/{name} > answer" for name in ("one", "closed")]
    made = Task([*map(Sample, lines)], scorer=graded(), sandbox="local")
    return seal(made, Policy.load("own.toml"))
"""
    )
    Path("agents").mkdir()
    Path("agents/agent.py").write_text(
        "from inspect_ai.solver import chain, generate, solver, use_tools\n"
        "from inspect_ai.tool import bash\n"
        "@solver\ndef agent():\n    return chain(use_tools(bash()), generate())"
    )
    Path("link").symlink_to(project.folder)
    flags = ("--solver", Path("agents/agent.py").absolute(), "--epochs", 3, "--max-samples", 1)
    report = proctor.json("run", "link/task.py", *project.run[2:], *flags)
    assert [trial["score"] for trial in report["trials"]] == [1, 1, 1, 0, 0, 0]
    assert "_root_" not in json.dumps([report, project.calls])
