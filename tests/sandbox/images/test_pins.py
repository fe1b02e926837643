"""Without Docker, an earlier export is used only where it is known to be the same image."""

import json
from pathlib import Path

import pytest

from inspect_proctor.sandbox.compose.service import Build
from inspect_proctor.sandbox.images import docker, pins
from inspect_proctor.sandbox.images.cache import ImageCache

PINNED = f"debian@sha256:{'a' * 64}"


@pytest.mark.parametrize(
    ("dockerfile", "is_pinned"),
    [
        (f"FROM {PINNED}\nCOPY . /app", True),
        (f"from --platform=linux/amd64 \\\n {PINNED} as A\nFROM a\nCOPY --from=A /a /b", True),
        ("FROM scratch\nADD root.tar /", True),
        ("FROM debian:12", False),
        ("FROM debian AS debian", False),
        (f"ARG BASE={PINNED}\nFROM $BASE", False),
        (f"FROM {PINNED}\nFROM debian", False),
        (f"FROM {PINNED}\nCOPY --from=tools:latest /a /b", False),
        (f"FROM {PINNED}\nRUN --mount=type=bind,from=tools,target=/t true", False),
        (f"FROM {PINNED}\nADD https://example.org/a.tar /", False),
        ("", False),
    ],
)
def test_which_dockerfiles_are_pinned(dockerfile, is_pinned):
    assert pins.has_pinned_inputs(dockerfile) is is_pinned


@pytest.mark.parametrize("is_built", [False, True], ids=["named", "built"])
@pytest.mark.parametrize("name", ["debian:12", PINNED], ids=["tag", "digest"])
def test_without_docker_only_a_pinned_image_comes_from_the_cache(name, is_built, monkeypatch):
    def no_engine(*_, **__):
        raise docker.NoEngineError("Docker does not answer")

    Path("task").mkdir()
    Path("task/Dockerfile").write_text(f"FROM {name}")
    build = Build(Path("task"), Path("task/Dockerfile"))
    source = docker.DockerImage(None, build) if is_built else docker.DockerImage(name, None)
    store = ImageCache()
    store.open()
    described = json.dumps([{"Id": "1", "RootFS": {}, "Config": {}}])
    monkeypatch.setattr(docker, "_docker", lambda *_, **__: described)
    exported = source.digest(store)

    monkeypatch.setattr(docker, "_docker", no_engine)
    if name == PINNED:
        assert source.digest(store) == exported
        Path("task/more").touch()
    if name != PINNED or is_built:
        with pytest.raises(docker.NoEngineError, match="Start Docker"):
            source.digest(store)
