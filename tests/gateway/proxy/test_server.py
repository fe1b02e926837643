"""The gateway over real sockets, in front of loopback servers."""

import gzip
import json
import time
import urllib.request
import zlib

import brotli
import pytest
import zstandard
from support.web_server import Page, redirect

from inspect_proctor.leaks.censor import Censor

SECRET = "the answer key"


@pytest.mark.parametrize("secure", [False, True])
def test_an_allowed_page_arrives_and_another_path_does_not(serve, gateway, secure):
    site = serve({"/docs/a": "Hello.", "/key": SECRET}, secure=secure)
    get = gateway(f"{site.url}/docs/")
    assert get(f"{site.url}/docs/a").body == b"Hello."
    assert get(f"{site.url}/docs/a", "HEAD").headers["Content-Length"] == "6"
    assert get(f"{site.url}/docs/../key").status == 404
    assert get(f"{site.url}/docs/a", "POST", body=b"x").status == 405
    assert site.paths == ["/docs/a", "/docs/a"]


def test_an_allowlist_is_not_passed_by_redirect_port_address_or_suffix(serve, gateway, names):
    key = serve({"/": SECRET})
    site = serve({"/": "Hello.", "/out": redirect(key.url), "/in": redirect("/")})
    assert urllib.request.urlopen(f"{site.url}/out").read().decode() == SECRET
    key.seen.clear()
    site.seen.clear()
    for name in ("docs.test", "docs.test.evil.test", "evildocs.test"):
        names[name] = ["127.0.0.2"]
    get = gateway(f"docs.test:{site.port}", site.url)

    assert get(f"http://docs.test:{site.port}/in").headers["Location"] == "/"
    assert get(f"http://docs.test:{site.port}/out").status == 502
    assert "redirects to" in get.last[1]
    for host in ("docs.test", "127.0.0.2", "2130706434"):
        assert get(f"http://{host}:{key.port}/").status == 502
    for host in ("docs.test.evil.test", "evildocs.test"):
        assert get(f"http://{host}:{site.port}/").status == 502
    assert (key.seen, site.paths) == ([], ["/in", "/out"])


def test_a_name_cannot_lead_to_a_private_address_that_no_rule_names(serve, gateway, names):
    site = serve({"/": SECRET}, "127.0.0.1")
    names["docs.test"] = ["127.0.0.1"]
    get = gateway(f"docs.test:{site.port}", f"localhost:{site.port}", f"*:{site.port}")
    for host in ("docs.test", "localhost", "127.0.0.1", "[::ffff:127.0.0.1]"):
        assert get(f"http://{host}:{site.port}/").status == 502
        assert "private address" in get.last[1]
    assert site.seen == []


def test_the_address_that_was_checked_is_the_one_connected_to(serve, gateway, names):
    site = serve({"/": "Hello."}, secure="docs.test")
    answers = iter([["127.0.0.9", "127.0.0.2"], ["127.0.0.9"]])
    names["docs.test"] = lambda: next(answers)
    get = gateway(f"docs.test:{site.port}", site.url)
    assert get(f"https://docs.test:{site.port}/").body == b"Hello."
    assert site.seen[0].headers["Host"] == f"docs.test:{site.port}"


def test_a_sites_certificate_is_verified_for_its_name(serve, gateway, names):
    site = serve({"/": "Hello."}, secure="docs.test")
    names.update({"docs.test": ["127.0.0.2"], "other.test": ["127.0.0.2"]})
    rules = f"*:{site.port}", site.url
    trusting = gateway(*rules)
    assert trusting(f"https://docs.test:{site.port}/").status == 200
    for get, name in [(trusting, "other.test"), (gateway(*rules, ca_file=None), "docs.test")]:
        assert get(f"https://{name}:{site.port}/").status == 502
        assert "certificate is not trusted" in get.last[1]


@pytest.mark.parametrize("secure", [False, True])
def test_a_host_header_must_agree_with_where_the_request_goes(serve, gateway, secure):
    site = serve({"/": "Hello."}, secure=secure)
    get = gateway(site.url)
    assert get(f"{site.url}/", headers={"Host": "mirror.test"}).status == 421
    assert site.seen == []


def test_a_tunnel_carries_only_http_to_its_own_site(serve, gateway):
    site, other = serve({"/": "Hello."}), serve({"/": SECRET})
    get = gateway(site.url, other.url)
    tunnel = f"CONNECT {site.host}:{site.port} HTTP/1.1\r\n\r\n".encode()
    assert get.raw(tunnel + b"GET / HTTP/1.0\r\n\r\n").endswith(b"Hello.")
    assert b" 421 " in get.raw(tunnel + f"GET {other.url}/ HTTP/1.0\r\n\r\n".encode())
    assert b" 400 " in get.raw(tunnel + b"SSH-2.0-OpenSSH_9.2\r\n")
    assert (site.paths, other.paths) == (["/"], [])


def test_pipelined_and_chunked_requests_are_each_judged(serve, gateway):
    site = serve({"/a": lambda request: request.body.decode() or "empty", "/key": SECRET})
    get = gateway(f"GET,POST {site.url}/a")
    replies = get.raw(
        f"POST {site.url}/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
        f"GET {site.url}/key HTTP/1.1\r\nConnection: close\r\n\r\n".encode()
    )
    assert b"\r\n\r\nhiHTTP/1.1 404" in replies
    assert site.paths == ["/a"]


def test_headers_that_would_change_a_requests_meaning_are_not_sent(serve, gateway):
    site = serve({"/": Page("Hello.", headers={"Set-Cookie": "seen=1"})})
    get = gateway(site.url)
    tricks = {"Range": "bytes=0-3", "X-HTTP-Method-Override": "PUT", "X-Original-URL": "/key"}
    get(f"{site.url}/", headers={**tricks, "Accept-Language": "de"}, trial="a")
    get(f"{site.url}/", trial="b")
    assert set(site.seen[0].headers) == {"Host", "Accept-Language", "Accept-Encoding"}
    assert "Cookie" not in site.seen[1].headers


@pytest.mark.parametrize(
    ("page", "passes"),
    [
        (Page("plain", "Text/Plain; charset=utf-8"), True),
        (Page("<p>untyped", None), True),
        (Page("[1] A footnote, then {braces}.", "text/plain"), True),
        (Page("héllo".encode("utf-16"), "text/plain"), True),
        (Page("{}", "application/json"), False),
        (Page('[{"answer": 1}]', "text/plain"), False),
        (Page('\ufeff{"a": 1}\n{"a": 2}\n', "text/html"), False),
        (Page(gzip.compress(b"x"), "text/plain"), False),
        (Page(b"%PDF-1.4", None), False),
        (Page(bytes(range(256)), "text/html"), False),
    ],
)
def test_content_types_are_checked_against_the_bytes(serve, gateway, page, passes):
    site = serve({"/": page})
    assert gateway(site.url, content_types="*/*")(f"{site.url}/").status == 200
    assert gateway(site.url)(f"{site.url}/").status == (200 if passes else 404)


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("br", lambda data: brotli.compress(data, quality=1)),
        ("zstd", zstandard.compress),
        ("gzip, GZIP", lambda data: gzip.compress(gzip.compress(data))),
    ],
)
def test_compression_is_undone_within_a_limit(serve, gateway, encoding, pack):
    bodies = {"/": b"Hello.", "/key": b"a 5f1c9d2e b", "/bomb": b"a" * 3_000_000}
    pages = {path: pack(body) for path, body in bodies.items()} | {"/cut": pack(b"a b c" * 99)[:-9]}
    site = serve({k: Page(v, headers={"Content-Encoding": encoding}) for k, v in pages.items()})
    get = gateway(site.url, unpacked_size="2MB", leaks={"canaries": "5f1c9d2e"})
    assert get(f"{site.url}/").body == b"Hello."
    assert get(f"{site.url}/key").status == 404
    assert get(f"{site.url}/bomb").status == 502
    assert "unpacked_size" in get.last[1]
    assert get(f"{site.url}/cut").body.count(b"a b c") == 0


def test_an_endless_or_slow_response_is_cut_off(serve, gateway):
    def stream(pause):
        def page(request):
            request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n")
            while True:
                request.wfile.write(b"a" * 10_000)
                time.sleep(pause)

        return page

    site = serve({"/endless": stream(0), "/slow": stream(0.1)})
    assert (get := gateway(site.url, size="1MB"))(f"{site.url}/endless").status == 502
    assert "network.size" in get.last[1]
    assert (get := gateway(site.url, timeout=0.2))(f"{site.url}/slow").status == 504
    assert b" 431 " in get.raw(b"GET / HTTP/1.1\r\nA: " + b"a" * 66_000)


@pytest.mark.parametrize("budget", [{"requests": 2}, {"download": 250}])
def test_each_trial_has_its_own_budget(serve, gateway, budget):
    site = serve({"/": "a" * 100})
    get = gateway(site.url, budget=budget)
    statuses = [get(f"{site.url}/", trial=name).status for name in "aaab"]
    assert statuses == [200, 200, 502, 200]


def test_a_refusal_looks_like_an_ordinary_failure(serve, gateway):
    site, down = serve({"/key": "5f1c9d2e", "/gone": Page("{}", "application/json", 404)}), serve()
    down.close()
    get = gateway(site.url, down.url, leaks={"canaries": "5f1c9d2e"})

    def seen(url):
        reply = get(url)
        return reply.status, reply.headers.items(), reply.body

    assert seen("https://mirror.test/") == seen(f"{down.url}/")
    assert seen(f"{site.url}/key") == seen(f"{site.url}/gone")


def test_the_log_has_trial_decision_and_reason_and_no_credentials(serve, gateway):
    site = serve({"/a": "Hello."}, secure=True)
    get = gateway(site.url)
    get(f"{site.url}/a?page=2&api_key=hunter2", headers={"Authorization": "hunter2"}, trial="q1")
    get.raw(b"GET http://me:hunter2@mirror.test/?access_token=hunter2 HTTP/1.0\r\n\r\n")
    assert [(line["trial"], line["decision"]) for line in get.log] == [
        ("q1", "allowed"),
        ("unnamed", "refused"),
    ]
    assert "page=2" in get.log[0]["url"] and "network.allow" in get.log[1]["reason"]
    assert "hunter2" not in json.dumps(get.log) and "secret" not in json.dumps(get.log)


@pytest.mark.parametrize("named", ["in the policy", "in the environment"])
def test_requests_can_leave_by_an_upstream_proxy(serve, gateway, monkeypatch, named):
    site = serve({"/": "Hello."}, secure=True)
    outer = gateway(site.url)
    serve.ca_file.write_text(outer.server.gateway.authority.certificate)
    monkeypatch.setenv("HTTPS_PROXY", f"http://office:pw@127.0.0.1:{outer.server.port}")
    proxy = f"127.0.0.1:{outer.server.port}" if "policy" in named else "env"
    assert gateway(site.url, proxy=proxy)(f"{site.url}/").body == b"Hello."
    assert [line["trial"] for line in outer.log] == ["office" if proxy == "env" else "unnamed"]


def test_a_crash_in_the_censor_shows_nothing_and_ends_the_gateway(serve, gateway, monkeypatch):
    site = serve({"/": SECRET})
    monkeypatch.setattr(Censor, "judge", lambda *_, **__: 1 / 0)
    get = gateway(site.url, leaks={"names": "QuizSet"})
    assert SECRET.encode() not in get.raw(f"GET {site.url}/ HTTP/1.0\r\n\r\n".encode())
    get.thread.join()
    assert "ZeroDivisionError" in str(get.failure)
