import gzip
import json
import os
import threading
import tracemalloc
from pathlib import Path

import pytest
import zstandard
from support.transcript_samples import (
    CHAT,
    FORMATS,
    RUN,
    as_text,
    items_of,
    lines,
    only,
    outline,
    said,
)

from inspect_proctor.transcripts import json_window, open_text
from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Damage, Transcript

RECORD = {"messages": CHAT}
RECORD_TEXT = json.dumps(RECORD)
WAYS_TO_SAVE = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "CRLF and empty rows": lambda text: f"\n{text}\n".replace("\n", "\r\n \r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zstd": lambda text: zstandard.compress(text.encode()),
    "pretty": lambda text: "\n".join(
        json.dumps(json.loads(line), indent=2, sort_keys=True) for line in text.splitlines()
    ),
}


def summary(items):
    """Returns the number of each transcript, and the line of each damaged record."""
    return [f"line {item.line}" if isinstance(item, Damage) else item.record for item in items]


@pytest.mark.parametrize("form", WAYS_TO_SAVE)
def test_a_file_reads_the_same_however_it_was_saved(form):
    for content in FORMATS.values():
        assert outline(only(WAYS_TO_SAVE[form](as_text(content)))) == RUN


def test_the_result_does_not_depend_on_where_the_window_ends(monkeypatch):
    text = json.dumps({"version": 12345, "transcripts": [RECORD] * 3, "total": 1.5e10}, indent=1)
    for size in range(8, 70):
        monkeypatch.setattr(json_window, "_CHUNK_CHARACTERS", size)
        assert [outline(item) for item in items_of(text)] == [RUN] * 3


@pytest.mark.parametrize(
    "bad", [RECORD_TEXT[:40], "Traceback (most", '{"cost": 1}', "null", "[" * 5000]
)
@pytest.mark.parametrize("place", range(3))
def test_a_damaged_line_is_named_and_keeps_its_number(bad, place):
    rows, expected = [RECORD_TEXT] * 3, [0, 1, 2]
    rows[place], expected[place] = bad, f"line {place + 1}"
    assert summary(items_of("\n".join(rows))) == expected


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_goes_on_after_a_damaged_element(indent):
    text = json.dumps([RECORD, {"messages": "BAD"}, RECORD], indent=indent).replace('"BAD"', "oops")
    line = text[: text.index("oops")].count("\n") + 1
    assert summary(items_of(text)) == [0, f"line {line}", 2]


def test_a_session_goes_on_after_a_damaged_line():
    first, *rest = FORMATS["claude-code"].splitlines(keepends=True)
    damage, transcript = items_of("".join([first, *rest[:2], '{"type": "us\n', *rest[2:]]))
    assert str(damage) == "log, line 4: the JSON is cut off"
    assert (transcript.record, outline(transcript)) == (0, RUN)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_what_comes_before_the_end_of_a_cut_off_file_is_read(pack):
    chats = [{"id": n**9, "messages": CHAT} for n in range(200)]
    items = items_of(pack(json.dumps(chats).encode())[:-60])
    assert sum(isinstance(item, Transcript) for item in items) > 180
    assert "cut off" in items[-1].cause


@pytest.mark.parametrize(
    "content",
    ["", "# Notes\n", "[INFO] up\n", "[]", '{"a": 1}', "[1, 2]", b"\x89PNG\0\1", '{"data": [{}]}'],
)
def test_another_kind_of_file_is_foreign_and_not_damaged(content):
    (item,) = items_of(content)
    assert item.is_other_kind_of_file


def test_a_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(open_text, "FREE_EXPANSION_BYTES", 2**20)
    assert "over 500 times" in items_of(zstandard.compress(b" " * 2**23))[-1].cause


def test_an_oversized_record_is_refused(monkeypatch):
    monkeypatch.setattr(json_window, "MAX_RECORD_BYTES", 2**19)
    first, refused = items_of(lines(RECORD, RECORD | {"padding": "x" * 2**21}))
    assert outline(first) == RUN
    assert "over the limit" in refused.cause


def test_deep_arguments_cannot_hide_a_call():
    deep = '{"a":' * 500 + '"needle"' + "}" * 500
    call = {"function": {"name": "bash", "arguments": deep}}
    (part,) = only([said("assistant", "", tool_calls=[call])]).parts
    assert "needle" in json.dumps(part.arguments)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda chats: lines(*chats),
        json.dumps,
        lambda chats: json.dumps({"eval": {}, "samples": chats}, indent=2),
    ],
    ids=["lines", "array", "inside an object"],
)
def test_memory_does_not_grow_with_the_file(wrap):
    def peak(count):
        Path("log").write_text(wrap([{"messages": [said("user", "x" * 50_000)]}] * count))
        tracemalloc.start()
        assert sum(isinstance(item, Transcript) for item in read_transcripts(Path("log"))) == count
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    assert peak(300) < 1.5 * peak(30)


def test_a_pipe_may_give_any_amount_while_transcripts_keep_ending(monkeypatch):
    monkeypatch.setattr(open_text, "MAX_PIPED_BYTES", 2**19)
    os.mkfifo("pipe")
    text = lines(*[RECORD | {"padding": "x" * 2**16}] * 30)
    writer = threading.Thread(target=Path("pipe").write_text, args=[text])
    writer.start()
    assert summary(read_transcripts(Path("pipe"))) == list(range(30))
    writer.join()
