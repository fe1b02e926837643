import shlex
from pathlib import Path

import pytest
from inspect_ai.util import ComposeConfig, ComposeService, SandboxEnvironmentSpec

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.compose.service import Service, is_idle
from inspect_proctor.sandbox.compose.variables import substitute
from inspect_proctor.sandbox.images.config import ImageConfig
from inspect_proctor.sealing.providers.image import service_of


def read(text, encoding="utf-8", **metadata):
    Path("compose.yaml").write_text(text, encoding=encoding)
    return service_of(SandboxEnvironmentSpec("docker", "compose.yaml"), metadata, Path.cwd())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_compose_file_is_read_as_compose_reads_it(encoding):
    Path(".env").write_text("TAG=3\n")
    Path("more.env").write_text("A=file\nB='two words'\n")
    service = read(
        """x-base: &base {init: true, privileged: false, mem_limit: 1g}\r
services:\r
  default:\r
    <<: *base\r
    image: ${SAMPLE_METADATA_IMAGE_NAME}:$TAG\r
    user: 1000:50\r
    env_file: more.env\r
    environment: {A: no, C: $$HOME, TAG: , UNSET_HERE: }\r
    volumes: [/scratch, "own:/data"]\r
  debug: {image: x, profiles: [debug]}\r
volumes: {own: }\r
""",
        encoding,
        **{"image name": "box"},
    )
    assert (service.image, service.user) == ("box:3", "1000:50")
    assert dict(service.environment) == {"A": "no", "B": "two words", "C": "$HOME", "TAG": "3"}
    assert service.scratch == ("/scratch", "/data")


def test_a_dockerfile_and_a_compose_config_are_services_too(tmp_path):
    Path("Dockerfile").write_text("FROM box")
    built = service_of(SandboxEnvironmentSpec("docker", "Dockerfile"), {}, tmp_path)
    config = ComposeConfig(services={"default": ComposeService(build=".", working_dir="/app")})
    composed = service_of(SandboxEnvironmentSpec("docker", config), {}, tmp_path)
    assert built.build == composed.build == (tmp_path, tmp_path / "Dockerfile", ())
    with pytest.raises(InputError, match='needs the "k8s" sandbox'):
        service_of(SandboxEnvironmentSpec("k8s", "values.yaml"), {}, tmp_path)


@pytest.mark.parametrize(
    ("services", "cause"),
    [
        ("{a: {image: x}, db: {image: y}}", r"2 services \(a, db\).*backend"),
        ("{a: {image: x, privileged: true}}", "privileges"),
        ("{a: {image: x, cap_add: [SYS_PTRACE]}}", "capabilities"),
        ("{a: {image: x, deploy: {resources: {reservations: {devices: [{count: 1}]}}}}}", "GPU"),
        ("{a: {image: x, volumes: ['./d:/d:ro']}}", "./d mounted at /d"),
        ("{a: {image: x, sysctls: {a: 1}}}", "`sysctls`"),
        ("{a: {image: '${NOT_SET_HERE:?name it}'}}", r"variable NOT_SET_HERE \(name it\)"),
        ("{a: {image: x, env_file: none.env}}", "none.env: No such file"),
        ('{a: {image: x, user: "\\0"}}', "null byte"),
        ("{a: {build: .}}", "no file .*Dockerfile"),
        ("{a: {}}", "no image"),
        ("[a]", "not a compose file"),
        ("{a: [", "not valid YAML"),
        ("&a {a: *a}", "aliases written out"),
    ],
)
def test_what_cannot_be_given_or_read_is_named(services, cause):
    with pytest.raises(InputError, match=f"compose.yaml.*{cause}|/{cause}"):
        read(f"services: {services}")


def test_variables_have_defaults_and_alternatives():
    text = "${A:-x} ${E:-${A}y} ${E-z}|${N-z} ${A:+on}${E:+off} $A$$A $ 5"
    assert substitute(text, {"A": 1, "E": ""}) == "1 1y |z on 1$A $ 5"


@pytest.mark.parametrize(
    ("command", "idle"),
    [
        ("tail -f /dev/null", True),
        ("/usr/bin/tini -g -- sleep infinity", True),
        ("python3", True),
        ("/bin/bash -l", True),
        ("sh -c 'while true; do sleep 30; done'", True),
        ("""bash -lc 'trap "exit 0" TERM; sleep infinity & wait'""", True),
        ("python3 app.py", False),
        ("sh start.sh", False),
        ("sh -c 'service ssh start && tail -f /dev/null'", False),
        ("sh -c 'sleep $(serve)'", False),
        ("/entry.sh sleep infinity", False),
    ],
)
def test_a_command_that_only_waits_need_not_run(command, idle):
    assert is_idle(shlex.split(command)) is idle


def test_a_service_can_set_the_images_entrypoint_aside():
    config = ImageConfig(Entrypoint=["/entry.sh"], Cmd=["serve"])
    with pytest.raises(InputError, match=r"entrypoint to run.*`entrypoint: \[\]`"):
        Service("here").check_idle(config)
    with pytest.raises(InputError, match=r"command to run \('serve'\)"):
        Service("here", command=None).check_idle(ImageConfig(Cmd=["serve"]))
    Service("here", entrypoint=(), command=None).check_idle(config)
