import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from inspect_proctor.files import jsonl

FILE = Path("lines.jsonl")


def read(**options):
    with FILE.open("rb") as stream:
        return [json.loads(line) for line in jsonl.whole_lines(stream, **options)]


@pytest.mark.parametrize("edited_by_hand", [False, True])
def test_lines_that_were_cut_anywhere_keep_what_is_whole_and_can_be_added_to(edited_by_hand):
    whole = b'{"a": 1}\n{"b": 2}\n'
    for end in range(len(whole) + 1):
        FILE.write_bytes(whole[:end])
        kept = [{"a": 1}, {"b": 2}][: (end + 1) // 9]
        assert read(edited_by_hand=edited_by_hand) == kept
        jsonl.append(FILE, ["next"], edited_by_hand=edited_by_hand)
        assert read(edited_by_hand=edited_by_hand) == [*kept, "next"]


def test_a_long_line_that_was_cut_after_an_inner_object_is_removed():
    FILE.write_bytes(b'1\n{"a": {"b": "%b"}' % (b"x" * 200_000))
    jsonl.append(FILE, [2])
    assert read() == [1, 2]


@pytest.mark.parametrize("mistyped", [b'{"a": 1,}', b"to do"])
def test_a_mistyped_line_is_never_removed(mistyped):
    FILE.write_bytes(mistyped)
    jsonl.append(FILE, [2], edited_by_hand=True)
    assert FILE.read_bytes() == mistyped + b"\n2\n"


def test_a_reader_stops_at_a_line_that_is_still_being_written():
    assert list(jsonl.whole_lines([b"1\n", b'{"a":', b" 1}\n"])) == [b"1\n"]


def test_several_writers_lose_no_line():
    FILE.write_bytes(b'{"cut')
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: jsonl.append(FILE, [number]), range(200)))
    assert sorted(read()) == list(range(200))


def test_a_failed_append_adds_nothing_and_only_a_sync_waits_for_the_disk(monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    jsonl.append(FILE, [1])
    with pytest.raises(OSError, match="No space"):
        jsonl.append(FILE, [2, 3], sync=True)
    assert read() == [1]
