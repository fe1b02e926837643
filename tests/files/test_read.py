"""The one reader of users' files, and the task arguments that go through it."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.cli.options import parse_pairs
from inspect_proctor.errors import InputError
from inspect_proctor.files import yaml
from inspect_proctor.files.read import read_bytes, read_text

LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, ending):
    Path("a").write_bytes(f"name: café{ending}n: 2{ending}".encode(encoding))
    assert read_text(Path("a"), 2**20) == "name: café\nn: 2\n"
    assert parse_pairs("-T", ["n=3"], Path("a")) == {"name": "café", "n": 3}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a\n\u3001".encode("shift_jis"), "a: line 2 is not UTF-8"),
        ("name: x".encode("utf-16")[:-1], "a is cut off, or is not text"),
        ("name: x".encode("utf-16-be"), "a is cut off, or is not text"),
    ],
)
def test_a_file_that_fits_no_encoding_is_refused(data, cause):
    Path("a").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(Path("a"), 2**20)


def test_the_limit_holds_for_files_and_for_pipes():
    Path("a").write_bytes(b"x" * 2**20)
    assert len(read_bytes(Path("a"), 2**20)) == 2**20
    Path("a").write_bytes(b"x" * (2**20 + 1))
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=(b"x" * (2**20 + 1),)).start()
    for name in ("a", "pipe"):
        with pytest.raises(InputError, match=f"{name}: the file is over the limit of 1MiB"):
            read_bytes(Path(name), 2**20)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LAUGHS, "aliases written out"),
        ("a: &a [*a]", "aliases written out"),
        ("a: " + "[" * 200 + "]" * 200, "nested over 100"),
        ("a: 1\nb: [2\n", "line 3: not valid YAML"),
        ("a: 2024-13-01", "month must be"),
        ("a: !!bool maybe", "not valid YAML"),
        ("1: a", "should hold names"),
    ],
)
def test_task_arguments_that_cannot_be_used_are_refused_with_the_cause(text, cause):
    Path("a.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.yaml.*{cause}"):
        parse_pairs("-T", [], Path("a.yaml"))


PIECES = [*"[]{}:,-?|>'\"\n a1\0\ud800", "&a ", "*a ", "<<", "!!int ", "!!timestamp ", "!!set "]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_yaml_is_read_or_refused(text):
    with suppress(InputError):
        assert "..." not in repr(yaml.load(text, "a"))
