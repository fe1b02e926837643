"""Reading Harbor's format, with no sandbox."""

import codecs
from pathlib import Path

import pytest
import yaml
from support.harbor_tasks import OFFLINE, write_task

from inspect_proctor import Policy
from inspect_proctor.errors import InputError
from inspect_proctor.harbor import verifier
from inspect_proctor.policy import url_rules, urls
from inspect_proctor.runner import load_task

GUID = "0b5e7c1a-4d2f-4a6b-9c3e-7f1d2a8b6c40"
ALLOWING = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = [{}]\n'


def samples(path, **args):
    return list(load_task.find(str(path)).create(args).dataset)


def main_of(path):
    return yaml.safe_load(Path(samples(path)[0].sandbox.config).read_text())["services"]["main"]


def fitted(path, **policy):
    return load_task.find(str(path)).fitted(Policy(**policy), {})


def test_a_task_its_file_and_a_folder_of_tasks_are_all_found():
    for name in ("set/a", "set/b", "set/older/1f3c/a", "set/.git/c"):
        write_task(name)
    assert [sample.id for sample in samples("set")] == ["a", "b", "older/1f3c/a"]
    assert [sample.id for sample in samples("set/b") + samples("set/b/task.toml")] == ["b", "b"]
    assert [sample.id for sample in samples("set", exclude="older/*,b")] == ["a"]
    Path("set/proctor.toml").touch()
    assert load_task.find("set/b").policy_file == Path("set/proctor.toml").absolute()
    for args, words in (({"exclude": "c"}, 'no task "c"'), ({"n": 1}, "takes only")):
        with pytest.raises(InputError, match=words):
            samples("set", **args)


def test_the_canary_is_kept_from_the_agent_and_given_to_the_censor():
    text = f"<!-- harbor-canary GUID {GUID} -->\r\n\r\nMend it.\r\n"
    files = {"solution/solve.sh": "cat > a.py <<'EOF'\nprint(6 * 7)\nEOF\n"}
    path = write_task("t", codecs.BOM_UTF8 + text.encode(), OFFLINE.encode("utf-16"), files=files)
    (sample,) = samples(path)
    assert sample.input == "Mend it." and "print(6 * 7)" in sample.metadata["solution"]
    leaks = fitted(path).leaks
    assert (leaks.canaries, leaks.metadata) == ((GUID,), ("solution",))


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ('[[steps]]\nname = "one"', "steps asks for several steps"),
        ("[environment]\ngpus = 1", "environment.gpus asks for a GPU"),
        ('[environment]\nos = "Windows"', "environment.os asks for another system"),
        ('[[environment.mcp_servers]]\nname = "a"', "environment.mcp_servers"),
        ('[verifier]\nenvironment_mode = "separate"', "separate container"),
        ("[verifier.environment]", "separate container"),
        ("[environment]\nallow_internt = false", 'Did you mean "environment.allow_internet"'),
        ("allow_internet = false", 'Did you mean "environment.allow_internet"'),
        ("[enviroment]\ncpus = 1", 'Did you mean "environment"'),
        ("[agent]\nfirewall = true", "agent.firewall is not supported"),
        ('[environment]\nallowed_hosts = ["a.org"]', "needs network_mode"),
        (ALLOWING.format('"192.0.2.0/24"'), "range of addresses"),
        (ALLOWING.format('"https://a.org"'), "should be a host alone"),
        (ALLOWING.format('"*"'), "should be a host alone"),
        ('[agent]\ntimeout_sec = "soon"', "agent.timeout_sec"),
        ('[environment]\nmemory = "lots"', "should be a size"),
        ("environment = 3", "environment"),
        ('[verifier.env]\nA = "${NOT_SET_HERE}"', "needs the variable NOT_SET_HERE"),
        ('[environment.env]\nA = "${MADE_UP_API_KEY}"', "would give the agent"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(toml, words, monkeypatch):
    monkeypatch.setenv("MADE_UP_API_KEY", "made-up")
    with pytest.raises(InputError, match=f"task.toml.*{words}"):
        samples(write_task("t", toml=toml))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"task.toml": None}, "has no task.toml"),
        ({"tests/test.sh": None}, "has no tests/test.sh"),
        ({"instruction.md": " "}, "is empty"),
        ({"environment/Dockerfile": None}, "no environment/Dockerfile"),
        ({"environment/docker-compose.yaml": "services: ["}, "not valid YAML"),
        ({"environment/docker-compose.yaml": "services: [a]"}, "shape of a Compose file"),
        (
            {"environment/docker-compose.yaml": "services: {main: {volumes: ['..:/t:ro']}}"},
            "would show the agent tests/",
        ),
    ],
)
def test_a_broken_task_in_a_folder_is_named_and_not_dropped(files, words):
    write_task("set/good"), write_task("set/bad", files=files)
    with pytest.raises(InputError, match=f"bad.*{words}|{words}.*bad"):
        samples("set")


def test_a_link_out_of_the_task_is_not_followed():
    path = write_task("t")
    Path("private").write_text("x")
    (path / "tests" / "data").symlink_to(Path("private").absolute())
    with pytest.raises(InputError, match="is a link"):
        samples(path)


def test_resources_and_variables_reach_the_compose_file(monkeypatch):
    monkeypatch.setenv("REGION", "north")
    toml = """version = "1.0"
    [environment]
    docker_image = "ready:1"
    cpus = 2
    memory = "2G"
    gpus = 0
    workdir = "/srv"
    allow_internet = false
    env = {PRICE = "$5", WHERE = "${REGION}"}"""
    main = main_of(write_task("t", toml=toml))
    assert "build" not in main and main["environment"] == {"PRICE": "$$5", "WHERE": "${REGION}"}
    keys = ("image", "cpus", "mem_limit", "working_dir", "network_mode")
    assert [main[key] for key in keys] == ["ready:1", 2, "2048m", "/srv", "none"]


def test_a_compose_files_values_mean_what_they_do_to_compose():
    own = """services:
      main: {image: x, restart: no, user: 1000:50, init: true, cpus: 1.5, ports: [22:22],
             environment: {DAY: 2024-01-01, RATE: "1e3"}}"""
    path = write_task("t", files={"environment/docker-compose.yaml": own})
    main, keys = main_of(path), ("restart", "user", "init", "cpus", "ports")
    assert [main[key] for key in keys] == ["no", "1000:50", True, 1.5, ["22:22"]]
    assert main["environment"]["DAY"] == "2024-01-01"
    assert "RATE: '1e3'" in Path(samples(path)[0].sandbox.config).read_text()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_canary_is_kept_from_the_agent_whatever_ends_the_lines(ending):
    text = ending.join(["", f"<!-- canary GUID {GUID} -->", "One.", "Two."])
    assert samples(write_task("t", text))[0].input == "One.\nTwo."


def test_a_link_to_itself_is_passed_over():
    path = write_task("t")
    (path / "tests/loop").symlink_to("loop")
    assert len(samples(path)) == 1


def test_a_tasks_own_compose_file_gets_harbors_variables_and_whole_paths():
    own = """services:
      main:
        build: ${CONTEXT_DIR}
        volumes: ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}", "./data:/data:ro"]
        environment: ["TEST_DIR=${TEST_DIR}"]"""
    path = write_task("t", files={"environment/docker-compose.yaml": own})
    main = main_of(path)
    assert main["build"] == {"context": f"{path}/environment"}
    assert main["volumes"] == [f"{path}/environment/data:/data:ro"]
    assert main["environment"] == {"TEST_DIR": "/tests"}


@pytest.mark.parametrize(
    ("toml", "allow", "shell", "grading"),
    [
        ("", ("*:*",), True, True),
        (OFFLINE, (), False, False),
        ("[environment]\nallow_internet = false", (), False, False),
        ('[agent]\nnetwork_mode = "no-network"', ("*:*",), False, True),
        (
            ALLOWING.format('"*.A.org.", "2001:db8::1"'),
            ("*.a.org:*", "[2001:db8::1]:*"),
            True,
            True,
        ),
    ],
)
def test_the_tasks_network_rules_become_the_policys(toml, allow, shell, grading):
    policy = fitted(write_task("t", toml=toml))
    assert (policy.network.allow, policy.network.shell) == (allow, shell)
    assert policy.grading.network == grading


def test_what_the_policy_sets_stands():
    path = write_task("t", toml="")
    assert not fitted(path, network={"allow": []}).network.is_open
    narrow = fitted(path, network={"allow": "a.org"}, grading={"network": False})
    assert narrow.network.allow == ("a.org",) and not narrow.grading.network
    assert narrow.network.methods == ("GET", "HEAD")


def test_a_rule_for_every_port_is_still_for_one_host():
    rule = url_rules.parse("a.org:*")
    assert rule.allows(urls.parse("http://a.org:8080/x"))
    assert rule.blocks("GET", urls.parse("https://a.org/"))
    assert not rule.allows(urls.parse("http://a.org.b.org:8080/"))


@pytest.mark.parametrize("text", ["", "nan", "1e999", "pass", "[1]", '{"a": "1"}', "{}"])
def test_a_reward_is_a_finite_number(text):
    for file in ("reward.txt", "reward.json"):
        with pytest.raises(ValueError, match="holds no reward"):
            verifier.rewards_in(file, text)
