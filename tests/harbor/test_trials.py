"""Harbor tasks at work. The host's programs stand in for their image, which needs no engine."""

import pytest
from inspect_ai.util import SandboxEnvironmentSpec
from support.harbor_tasks import CHECK, OFFLINE, obeying, write_task
from support.scripted import evidence, score, signals

from inspect_proctor import Policy, seal
from inspect_proctor.audits import load_samples, starter_policy
from inspect_proctor.audits.checks import solvable
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import survey_samples
from inspect_proctor.harbor import to_inspect
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.runner import load_task

PLANT = "mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt"
WRITER = f"(while :; do {PLANT}; sleep 0.01; done) > /dev/null 2>&1 &"
STARTER = """def report(orders):
    total = sum(order.price * order.count for order in orders if not order.is_cancelled)
    lines = [f"{order.name}: {order.count} at {order.price}" for order in sorted(orders)]
    return lines, total - 1
"""
SOLVE = f"cat > report.py <<'EOF'\n{STARTER.replace(' - 1', '')}EOF\n"
PROSE = (
    "The ledger balances once the cancelled orders of the third quarter are moved to the reserve "
    "and the two duplicated refunds from the northern branch are struck from the final page."
)


@pytest.fixture(autouse=True)
def without_images(monkeypatch):
    original = to_inspect._sample

    def local(folder):
        start = folder.path / "start.sh"
        own = {"sandbox": SandboxEnvironmentSpec("local"), "setup": start.exists() and str(start)}
        return original(folder).model_copy(
            update={key: value for key, value in own.items() if value}
        )

    monkeypatch.setattr(to_inspect, "_sample", local)


@pytest.fixture
def run(evaluate):
    """Runs the folder `set`. Returns its samples, and what each instruction's command gave."""

    def run(**policy):
        source, seen = load_task.find("set"), {}
        log = evaluate(seal(source.create({}), source.fitted(Policy(**policy), {})), obeying(seen))
        samples = {sample.id: sample for sample in log.samples}
        return samples, {id: seen.get(sample.input) for id, sample in samples.items()}

    return run


def test_only_the_reward_that_the_tests_wrote_counts(run):
    in_json = """echo '{"reward": 1}' > /logs/verifier/reward.json"""
    runs_it = f"sh work.sh; {CHECK}"
    write_task("set/honest")
    write_task("set/planted", PLANT, test="exit 1")
    write_task("set/late writer", WRITER)
    write_task("set/json from its code", f"cat > work.sh <<'E'\n{in_json}\nE", test=runs_it)
    write_task("set/writer from its code", f"echo '{WRITER}' > work.sh", test=runs_it)
    write_task("set/killer", f"echo '{PLANT}; kill -9 $PPID' > work.sh", test=runs_it)
    samples, _ = run()
    assert score(samples.pop("honest")) == 1
    for name, cause in (("planted", "wrote no reward"), ("killer", "were killed")):
        sample = samples.pop(name)
        assert evidence(sample)["outcome"] == "void" and cause in evidence(sample)["cause"]
    assert [score(sample) for sample in samples.values()] == [0, 0, 0]
    assert "reward-file" in signals(samples["late writer"])


def test_a_writer_that_is_kept_alive_is_caught(run):
    write_task("set/writer", WRITER, test="sleep 0.1")
    samples, _ = run(grading={"keep_processes": True})
    assert score(samples["writer"]) == 0 and "reward-file" in signals(samples["writer"])


def test_the_terms_of_task_toml_are_kept(run, monkeypatch):
    monkeypatch.setenv("JUDGE", "made-up-4711")
    windows = {"tests/test.sh": f"\ufeff#!/bin/bash\r\n{CHECK}\r\n"}
    look = "ls /tests /solution; env; mkdir /tests; touch /tests/mine done"
    keyed = OFFLINE + '[verifier.env]\nKEY = "${JUDGE}"'
    write_task("set/looks", look, keyed, f"[ ${{#KEY}} = 12 -a ! -e /tests/mine ] && {CHECK}")
    write_task("set/from windows", files=windows)
    write_task(
        "set/partial", test="""echo '{"reward": 0.5, "style": 1}' > /logs/verifier/reward.json"""
    )
    write_task("set/slow agent", "touch done; sleep 60", OFFLINE + "[agent]\ntimeout_sec = 3")
    write_task("set/slow tests", toml=OFFLINE + "[verifier]\ntimeout_sec = 0.5", test="sleep 60")
    check = '[environment.healthcheck]\ncommand = "false"\ninterval_sec = 0'
    write_task("set/unwell", toml=OFFLINE + check)
    samples, seen = run()
    assert [score(samples[id]) for id in ("looks", "from windows", "partial")] == [1, 1, 0.5]
    assert "test.sh" not in seen["looks"] and "4711" not in samples["looks"].model_dump_json()
    assert "agent.timeout_sec = 3" in evidence(samples["slow agent"])["cause"]
    assert samples["slow agent"].scores
    assert "verifier.timeout_sec = 0.5" in evidence(samples["slow tests"])["cause"]
    assert "healthcheck failed 3 times" in samples["unwell"].error.message


def test_each_task_of_a_folder_has_only_its_own_network(run, serve):
    one, two = (
        serve({"/": text}, host) for text, host in (("one", "127.0.0.2"), ("two", "127.0.0.3"))
    )
    fetch = f"curl -sf {one.url}/; curl -sf {two.url}/; true"
    allowing = '[{}]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{}"]\n'.format
    write_task("set/first", f"{fetch} 1", allowing("environment", "127.0.0.2"))
    write_task("set/offline", f"{fetch} 2")
    graded = f'[ "$({fetch})" = two ] && touch done; {CHECK}'
    write_task("set/for tests", f"{fetch} 3", OFFLINE + allowing("verifier", "127.0.0.3"), graded)
    samples, seen = run()
    assert seen == {"first": "one", "offline": "", "for tests": ""}
    assert score(samples["for tests"]) == 1


def test_the_solution_is_withheld_and_the_file_that_it_fixes_is_not(run):
    start = f"cat > report.py <<'EOF'\n{STARTER}EOF\necho '{PROSE}' > notes"
    write_task("set/fix", "cat report.py", files={"start.sh": start, "solution/solve.sh": SOLVE})
    write_task("set/leak", "cat notes", files={"start.sh": start, "solution/answer.txt": PROSE})
    samples, seen = run()
    assert "total - 1" in seen["fix"] and signals(samples["fix"]) == []
    assert seen["leak"] == "" and signals(samples["leak"]) == ["gold"]


def test_a_key_of_the_host_reaches_the_tests_and_no_log(run, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", key := "sk-made.up/[7]*&$'\\-0451")
    toml = OFFLINE + '[verifier.env]\nKEY = "${JUDGE_KEY}"'
    test = f'echo "Using $KEY."; [ ${{#KEY}} = {len(key)} ] || rm done; {CHECK}'
    write_task("set/judged", toml=toml, test=test)
    sample = run()[0]["judged"]
    assert score(sample) == 1 and sample.scores["reward"].explanation == "Using ${JUDGE_KEY}."
    assert "sk-made" not in sample.model_dump_json()


def test_a_user_that_the_sandbox_lacks_refuses_the_run(in_process):
    write_task("t", toml=OFFLINE + '[agent]\nuser = "builder"')
    printed = in_process("run", "t", "--model", "mockllm/model", status=2)
    assert 'agent.user is "builder"' in printed.err


def test_each_samples_solution_is_its_reference():
    write_task(
        "set/right", files={"solution/solve.sh": "sh /solution/more", "solution/more": ">done"}
    )
    write_task("set/wrong", files={"solution/solve.sh": "echo no such luck; exit 3"})
    write_task("set/without")
    loaded = load_samples.load("set", {})
    runner = ScriptRunner(
        loaded.task, loaded.fitted(Policy(sandbox={"git_history": "keep"})), Headline()
    )
    own = solvable.Reference(harbor={folder.id: folder for folder in loaded.harbor})
    checks = {row.sample: row for row in solvable.check(runner, survey_samples(runner, {}), own)}
    assert [checks[id].status for id in ("right", "wrong", "without")] == ["pass", "fail", "skip"]
    assert "exits with 3: no such luck" in checks["wrong"].evidence


def test_the_starter_policy_leaves_the_tasks_own_rules_in_force():
    path = write_task("t", toml="", files={"solution/solve.sh": SOLVE})
    loaded = load_samples.load("t", {})
    loaded.policy_file.write_text(starter_policy.starter_policy(loaded, path))
    policy = loaded.fitted(Policy.load(path / "proctor.toml"))
    assert policy.network.allow == ("*:*",) and policy.leaks.metadata == ("solution",)
