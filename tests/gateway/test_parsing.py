"""Whatever bytes a client or a site sends give a result or a refusal."""

import gzip
from contextlib import suppress
from itertools import pairwise

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.gateway import response_body
from inspect_proctor.gateway.http_types import HttpResponse, Refusal
from inspect_proctor.gateway.proxy import http_parser
from inspect_proctor.gateway.web import html, response_text
from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import UnreadableError

REQUEST = b"POST http://a.test/b HTTP/1.1\r\nHost: a.test\r\nContent-Length: 5\r\n\r\nhello"
STARTS = [
    b"",
    b"\x1f\x8b\x08",
    b"PK\3\4",
    b"%PDF-",
    b"\xff\xfe",
    b"\x28\xb5\x2f\xfd",
    b"<meta charset=",
]
BODIES = st.builds(bytes.__add__, st.sampled_from(STARTS), st.binary(max_size=200))
CHARSETS = st.sampled_from([None, "utf-16", "gbk", "hex", "idna", "utf-7", "no\0such"])


@given(st.lists(st.integers(0, 2 * len(REQUEST)), max_size=6))
def test_requests_are_the_same_however_their_bytes_are_split(cuts):
    parser, edges = http_parser.Parser(100), [0, *sorted(cuts), None]
    for start, end in pairwise(edges):
        parser.feed((REQUEST * 2)[start:end])
    requests = [http_parser.validate_request(each, None) for each in parser.ready]
    assert [(str(each.url), each.body) for each in requests] == [("http://a.test/b", b"hello")] * 2


@given(st.integers(0, len(REQUEST)), st.binary(max_size=8), st.integers(0, 8))
def test_a_damaged_request_is_read_or_refused(at, put, cut):
    parser = http_parser.Parser(100)
    with suppress(Refusal):
        parser.feed(REQUEST[:at] + put + REQUEST[at + cut :])
        for each in parser.ready:
            assert http_parser.validate_request(each, None).url.scheme in ("http", "https")


@given(st.lists(st.tuples(st.text(max_size=8), st.text("a \r\n\0é:", max_size=8))), BODIES)
def test_no_header_of_a_site_can_split_a_response(headers, body):
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
    client.receive_data(
        http_parser.head_of(HttpResponse(200, headers, body), sized=True, keep_alive=True) + body
    )
    events = list(iter(client.next_event, h11.EndOfMessage()))
    assert b"".join(each.data for each in events[1:]) == body
    assert client.trailing_data[0] == b""


@given(BODIES, st.sampled_from(["gzip", "br", "deflate", "zstd", "lzw", ""]), CHARSETS)
def test_any_body_is_read_or_refused(body, encoding, charset):
    with suppress(Refusal, UnreadableError):
        body = response_body.decode(body, encoding, 1000)
        assert len(body) <= 1000
        response_body.check_type("text/html", charset, body, ["*/*"])
        assert all(isinstance(text, str) for text in extract.texts(body, 1000, charset))
    head = [("Content-Type", f"text/html; charset={charset}")]
    with suppress(UnreadableError):
        text = response_text.text_of(HttpResponse(200, head, body), "http://a/", 1000)
        assert isinstance(text, str | None)


@given(st.binary(min_size=1, max_size=2000), st.integers(1, 2000))
def test_decompression_gives_the_bytes_or_stops_at_its_limit(data, limit):
    try:
        assert response_body.decode(gzip.compress(data), "gzip", limit) == data
    except Refusal:
        assert len(data) > limit


def test_a_page_is_read_as_text_with_its_links_and_shape():
    page = """<title>T</title><style>p{}</style><script>x()</script><h2>Head</h2><p>One
      <b>bold</b> &amp; <a href="../b?c=1">link</a><p hidden>no</p><ul><li>x<li>y</ul>
      <pre>if a:\n    b()</pre><table><tr><td>1<td>2</table>"""
    assert html.as_markdown(page, "http://a.test/d/e") == (
        "T\n\n## Head\n\nOne bold & [link](http://a.test/b?c=1)\n\n- x\n- y\n\n"
        "```\nif a:\n    b()\n```\n\n| 1 | 2"
    )
    assert html.without_markup(page) == "T Head One bold & link no x y if a: b() 1 2"


def test_an_empty_body_inside_two_encodings_is_empty():
    assert response_body.decode(gzip.compress(b""), "deflate, gzip", 100) == b""


@pytest.mark.parametrize(
    ("more", "limit", "status"),
    [(b"", 4, 413), (b"Connection: upgrade\r\nUpgrade: h2c\r\n", 9, 400)],
)
def test_a_body_that_cannot_be_passed_on_whole_is_refused(more, limit, status):
    with pytest.raises(Refusal) as refused:
        http_parser.Parser(limit).feed(REQUEST.replace(b"Host", more + b"Host"))
    assert refused.value.status == status
