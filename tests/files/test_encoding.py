# ruff: noqa: RUF001
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from inspect_proctor.files.encoding import encoding_of, page_text, text_stream

ODD_CHARACTERS = st.sampled_from("a,\n\0\x01\x1b\x85éßÃ×©€ж中😀\u0301\u200b\ufeff+/v8")


@given(st.text(ODD_CHARACTERS, max_size=12) | st.text())
@example("Ã×")
@example("avж")
@example("\ufeff\x01©  ×/")
def test_valid_utf_8_is_always_read_as_utf_8(text):
    assert encoding_of(text.encode()) == "utf_8_sig"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_stream_is_read_wherever_its_first_buffer_ends(encoding):
    text = "a, é中😀 b😀é" * 9
    for size in range(4, 60):
        stream = io.BufferedReader(io.BytesIO(text.encode(encoding)), size)
        assert text_stream(stream).read() == text


def test_a_stream_goes_on_after_a_byte_that_does_not_fit():
    stream = io.BufferedReader(io.BytesIO("é and more ".encode() + b"\xff end"), 8)
    assert text_stream(stream).read() == "é and more \ufffd end"


@pytest.mark.parametrize(
    ("text", "encoding", "charset"),
    [
        ("“café”", "utf-8", None),
        ("“café”", "utf-8", "no\0such"),
        ("“café”", "cp1252", "iso-8859-1"),
        ("“café”", "utf-16", "utf-8"),
        ('<meta charset="shift_jis">日本語', "shift_jis", None),
        ("Это страница, в которой не указана кодировка.", "cp1251", None),
    ],
)
def test_a_page_is_read_as_a_browser_reads_it(text, encoding, charset):
    assert page_text(text.encode(encoding), charset) == text
