import gzip
import shutil
from pathlib import Path

import pytest
from support.web_server import Page, redirect
from warcio.archiveiterator import ArchiveIterator

from inspect_proctor.errors import InputError
from inspect_proctor.gateway.http_types import HttpRequest, HttpResponse
from inspect_proctor.gateway.recording import Recording
from inspect_proctor.policy import urls


@pytest.mark.parametrize("name", ["web.warc", "web.warc.gz"])
def test_a_replay_shows_the_same_pages_with_no_network(serve, gateway, tmp_path, name):
    packed = Page(
        gzip.compress(b"Old."), headers={"Content-Encoding": "gzip", "Set-Cookie": "k=pw"}
    )
    echo = lambda request: request.body.decode()  # noqa: E731
    site = serve({"/a": packed, "/r": redirect("/a"), "/post": echo, "/key": "5f1c9d2e"})
    network = {"methods": ["GET", "HEAD", "POST"]}

    def visit(get):
        replies = [get(f"{site.url}{path}") for path in ("/a?token=pw", "/r", "/gone")]
        replies += [
            get(f"{site.url}/post", "POST", {"Authorization": "pw"}, x) for x in (b"1", b"2")
        ]
        return [(each.status, each.headers["Location"], each.body) for each in replies]

    record = gateway(site.url, record=tmp_path / name, **network)
    live = visit(record)
    assert record(f"{site.url}/key").status == 200
    site.close()

    replay = gateway(site.url, replay=tmp_path / name, leaks={"canaries": "5f1c9d2e"}, **network)
    assert visit(replay) == live and live[0] == (200, None, b"Old.")
    assert (replay(f"{site.url}/key").status, replay.last[0]) == (404, "withheld")
    assert (replay(f"{site.url}/new").status, replay.last[0]) == (404, "missed")
    with (tmp_path / name).open("rb") as stream:
        records = [
            f"{x.rec_headers}{x.http_headers}"
            for x in ArchiveIterator(stream, check_digests="raise")
        ]
    assert len(records) == 6 and "=pw" not in "".join(records)


def test_a_recording_of_format_1_still_replays(gateway):
    get = gateway("docs.test", replay=Path(__file__).parents[1] / "formats" / "web-1.warc")
    assert get("https://docs.test/a").body == b"Hello."


@pytest.mark.parametrize("damage", ["cut", "text"])
def test_a_damaged_recording_is_named_and_left_as_it_is(gateway, tmp_path, damage):
    file = Path(shutil.copy(Path(__file__).parents[1] / "formats" / "web-1.warc", tmp_path))
    data = file.read_bytes() * 2
    file.write_bytes(data := data[:-8] if damage == "cut" else b"Some notes.\n")
    cause = r"has no whole WARC record at byte \d" if damage == "cut" else "is not a recorded web"
    with pytest.raises(InputError, match=rf"web-1.warc .*{cause}"):
        gateway("docs.test", record=file)
    assert file.read_bytes() == data


def test_a_recording_that_an_editor_has_saved_works_or_says_why_not(gateway):
    data = (Path(__file__).parents[1] / "formats" / "web-1.warc").read_bytes()
    Path("a.warc").write_bytes(data + b"\r\n \r\n\n")
    new = HttpRequest("GET", urls.parse("https://docs.test/b"))
    Recording(Path("a.warc"), writing=True).keep(new, HttpResponse(200, [("Café", "é")], b"New."))
    get = gateway("docs.test", replay="a.warc")
    assert [get(f"https://docs.test/{name}").body for name in "ab"] == [b"Hello.", b"New."]
    Path("a.warc").write_bytes(data.replace(b"\r\n", b"\n"))
    with pytest.raises(InputError, match="line ends have been changed"):
        gateway("docs.test", replay="a.warc")


def test_a_recording_is_for_its_owner_and_holds_no_credential():
    sent, in_url, given = "sent-0123456789abcdef", "in-url-0123456789abcdef", "given-by-the-site"
    url = urls.parse(f"https://docs.test/a?api_key={in_url}&key=population")
    request = HttpRequest("GET", url, [("Authorization", f"Bearer {sent}")])
    headers = [("X-Auth-Token", given), ("Location", f"/b?page=2&token={given}"), ("X-Seen", sent)]
    body = f"The population, for {sent} and {in_url}.".encode()
    Recording(Path("a.warc"), writing=True).keep(request, HttpResponse(302, headers, body))

    stored = Path("a.warc").read_text()
    assert not any(secret in stored for secret in (sent, in_url, given))
    assert Path("a.warc").stat().st_mode & 0o777 == 0o600
    replayed = Recording(Path("a.warc"), writing=False).find(request, 1000)
    assert replayed.header("location") == "/b?page=2&token=-"
    assert replayed.body.startswith(b"The population, for --") and len(replayed.body) == len(body)
