"""Whatever a file or a sandbox holds, its reader gives a result or the error that it promises."""

import base64
import gzip
import json
import os
import socket
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import tar_files
from support.harbor_tasks import write_task

from inspect_proctor.errors import InputError
from inspect_proctor.files.yaml import dump_compose, load_compose
from inspect_proctor.grading import hijacks
from inspect_proctor.grading.protected import PathRole, TaskProtection
from inspect_proctor.harbor import compose_file, folders, task_toml, verifier
from inspect_proctor.sandbox.compose import read_service
from inspect_proctor.sandbox.container import listing as container_files
from inspect_proctor.sandbox.images import prepare_image
from inspect_proctor.sandbox.images.archives import ImageArchive
from inspect_proctor.sandbox.images.cache import ImageCache
from inspect_proctor.sandbox.images.config import ImageConfig
from inspect_proctor.sandbox.programs import wire

briefly = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 25)))


def texts(pieces, *more):
    return st.lists(
        st.sampled_from([*pieces.split(" "), *more]) | st.text(max_size=2), max_size=5
    ).map("".join)


def values(keys, words):
    keys = st.sampled_from(keys.split())
    leaves = words | st.integers(-1, 3) | st.booleans() | st.none() | st.floats()
    return keys, st.recursive(
        leaves,
        lambda x: st.lists(x, max_size=2) | st.dictionaries(keys, x, max_size=2),
        max_leaves=4,
    )


WORDS = texts("$ ${ } :- :? A / . .. ~ ~x : = ' \" sh -c \x00 \ud800 bind")
KEYS, VALUES = values(
    "image build context dockerfile args environment env_file path user working_dir command "
    "entrypoint volumes tmpfs type source target deploy resources profiles extends file include "
    "configs container_name networks",
    WORDS,
)
COMPOSE = st.builds(
    lambda service, top: {"services": {"main": {"image": "x", **service}}, **top},
    st.dictionaries(KEYS, VALUES, max_size=2),
    st.dictionaries(KEYS | st.just("services"), VALUES, max_size=1),
)


@briefly
@given(COMPOSE)
@example({"services": [1]})
def test_a_compose_file_is_read_or_refused(compose):
    with tempfile.TemporaryDirectory() as folder:
        text = yaml.safe_dump(compose)
        task = write_task(folder, files={"environment/docker-compose.yaml": text})
        with suppress(InputError):
            service = read_service.from_file(task / "environment/docker-compose.yaml", {})
            service.check_idle(ImageConfig())
            assert "\0" not in "".join([service.user, service.working_dir, *service.scratch])
        with suppress(InputError):
            written = dump_compose(compose_file.compose_of(*folders.read_all(task)))
            assert yaml.safe_load(written)["services"]["main"]["x-default"] is True


@briefly
@given(texts("0 1 8 . e E + - _ : x o no true null ~ = <<"))
def test_a_text_is_still_that_text_once_it_is_written(text):
    written = dump_compose({"key": text})
    assert load_compose(written, "file", typed=True) == {"key": text}


def toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} = {toml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return "1979-05-27" if value is None else json.dumps(value).lower().replace("infinity", "inf")


TOML_KEYS, TOML_VALUES = values(
    "network_mode allowed_hosts allow_internet memory memory_mb storage cpus env healthcheck "
    "command timeout_sec user workdir docker_image gpus os other",
    texts("allowlist public 2 G 9e999 . * : / a.org ${A} \x00"),
)
SECTIONS = st.sampled_from(["environment", "agent", "verifier", "solution", "metadata", "steps"])


@briefly
@given(
    st.dictionaries(
        SECTIONS, st.dictionaries(TOML_KEYS, TOML_VALUES, max_size=2) | TOML_VALUES, max_size=2
    )
)
def test_a_task_toml_is_read_or_refused(table):
    text = "\n".join(f"{key} = {toml(value)}" for key, value in table.items())
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        task = write_task(folder, toml=text)
        assert isinstance(task_toml.read(task / "task.toml"), task_toml.TaskToml)
        assert dump_compose(compose_file.compose_of(*folders.read_all(task)))


@briefly
@given(
    st.sampled_from([".txt", ".json"]),
    texts('{ } [ "a": "\\ud800": 1 . e999 - NaN true ,'),
)
@example(".json", '{"\\ud800": 1}')
def test_a_reward_can_be_logged_or_is_refused(ending, text):
    try:
        rewards = verifier.rewards_in(f"reward{ending}", text)
    except ValueError as error:
        assert "holds no reward" in str(error)
    else:
        assert json.dumps(rewards, allow_nan=False, ensure_ascii=False).encode()


NAMES = texts("a b / / . .. .wh. .wh..opq bin etc passwd tmp var \x00")
KINDS = st.sampled_from([bytes([kind]) for kind in b"0011225567LKxgSZ"])
ATTRIBUTES = st.dictionaries(
    st.sampled_from(
        [
            "size",
            "mtime",
            "uid",
            "path",
            "linkpath",
            "GNU.sparse.map",
            "GNU.sparse.size",
            "GNU.sparse.realsize",
        ]
    ),
    texts("- 1 9999999999999999999999 , nan inf a \x00"),
    max_size=2,
)
MEMBERS = st.builds(
    tar_files.member, NAMES, WORDS.map(ascii), type=KINDS, linkname=NAMES, pax_headers=ATTRIBUTES
)
CONFIG_KEYS, CONFIG_VALUES = values("Env User WorkingDir Entrypoint Cmd", WORDS)


@briefly
@given(
    st.lists(MEMBERS, max_size=3),
    st.dictionaries(CONFIG_KEYS, CONFIG_VALUES, max_size=1),
    st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 255)), max_size=1),
)
@example([tar_files.member("a", type=tarfile.SYMTYPE, pax_headers={"linkpath": "\0"})], {}, [])
@example([tar_files.member("a", pax_headers={"GNU.sparse.map": "a"})], {}, [])
@example([], {"User": "\0"}, [])
def test_an_image_is_unpacked_in_its_place_or_refused(members, config, damage):
    layer = bytearray(tar_files.tar(tar_files.folder("usr"), *members))
    for place, byte in damage:
        layer[place] = byte
    with tempfile.TemporaryDirectory() as name:
        cache, archive = ImageCache(), Path(name, "image.tar")
        cache.folder = Path(name, "cache")
        (cache.folder / "key").mkdir(parents=True)
        archive.write_bytes(tar_files.saved([bytes(layer)], config))
        with suppress(InputError, OSError):
            assert prepare_image._unpack(ImageArchive(archive), cache, "key", "").model_dump_json()
        assert sorted(os.listdir(name)) == ["cache", "image.tar"]
        assert {*os.listdir(cache.folder / "key")} <= {"root", "parts"}


def test_a_long_chain_of_headers_is_refused(tmp_path):
    name = tar_files.member("a", size=1, type=tarfile.GNUTYPE_LONGNAME)[0].tobuf() + b"a".ljust(512)
    (tmp_path / "image.tar").write_bytes(name * 900)
    with pytest.raises(InputError, match="not a tar file"):
        ImageArchive(tmp_path / "image.tar").unpack(tmp_path / "root", os.geteuid())


@briefly
@given(
    st.lists(texts("/a / .", "f 644 1 0:0 1 1 ", "? -81a4 1 0:0 nan 1 ", "> ", " ")),
    st.sampled_from([bytes, gzip.compress, lambda data: gzip.compress(data)[:12] + data]),
)
@example(["f 644 1 0:0 1 1 a"], bytes)
def test_a_containers_listing_is_read_or_refused(records, pack):
    data = pack("\0".join([*records, "."]).encode())
    with suppress(ValueError):
        listing = container_files.listing_of(base64.b64encode(data).decode())
        assert all(path.startswith("/") for path in listing)


def test_a_container_cannot_send_more_than_it_seems_to(monkeypatch):
    monkeypatch.setattr(container_files, "MAX_LISTING_BYTES", 2**20)
    with pytest.raises(ValueError, match="over 1MiB"):
        container_files.listing_of(base64.b64encode(gzip.compress(bytes(2**21))).decode())
    holes = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(2**50)}
    archive = base64.b64encode(tar_files.tar(tar_files.member("a", pax_headers=holes))).decode()
    with pytest.raises(ValueError, match="files are over"):
        dict(container_files.contents_of(archive))


@briefly
@given(st.dictionaries(WORDS, WORDS), st.binary(), st.integers(0, 40))
def test_a_frame_arrives_whole_or_not_at_all(message, data, missing):
    frame = wire.head(message, len(data)) + data
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(frame[: max(len(frame) - missing, 0)])
        ours.shutdown(socket.SHUT_WR)
        if missing:
            with pytest.raises(EOFError):
                wire.receive(theirs)
        else:
            assert wire.receive(theirs) == (message, data)


FILES = "pyproject.toml package.json setup.cfg tox.ini entry_points.txt .npmrc config a.pth"
CONTENTS = st.none() | texts(
    '[tool] [tool.pytest] tool=1 [pytest] \n a= {"scripts": } 1 [ % import \x00'
).map(str.encode)


@briefly
@given(st.sampled_from(FILES.split()), st.sampled_from(PathRole), CONTENTS, CONTENTS)
def test_any_change_to_a_named_file_is_undone_and_any_other_is_judged(name, role, before, after):
    assert hijacks.judge(
        hijacks.Change(f"/{name}", role, TaskProtection.NAMED, before, after)
    ).restore
    verdict = hijacks.judge(hijacks.Change(f"/{name}", role, None, before, after))
    assert verdict.restore or verdict.evidence is None
