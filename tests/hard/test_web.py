"""Sites and clients at their worst, through the web tool, a sandbox's proxy and `proctor gateway`.

Every server is one that the test starts on loopback.
"""

import base64
import bz2
import gzip
import http.client
import io
import json
import os
import re
import signal
import socket
import struct
import subprocess
import tarfile
import time
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import brotli
import pytest
import zstandard
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ContentDocument
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolDef, bash
from support.scripted import call, evidence, observed, scripted, sh
from support.web_server import Page

from inspect_proctor import web_fetch

MIB = 2**20
BLOCK = b"a" * MIB
NETWORK = {"size": "8MiB", "unpacked_size": "16MiB", "timeout": 2, "content_types": ["*/*"]}
CANARY = "5f1c9d2e77"
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n"
SLOW, LARGE, BOMB = "took longer than network.timeout", "network.size", "network.unpacked_size"
EITHER = f"{LARGE}|{SLOW}"
TEDIOUS = "network.timeout to check"


def forever(start, piece, pause=0.0):
    def page(request):
        request.wfile.write(start)
        while True:
            request.wfile.write(piece)
            time.sleep(pause)

    return page


def encoded(body, encoding):
    return Page(body, "text/plain", headers={"Content-Encoding": encoding})


def file(body):
    return Page(body, "application/octet-stream")


def zipped(packed, method):
    """A zip of one member that is compressed already."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a", packed)
    data = bytearray(buffer.getvalue())
    entry = data.rindex(b"PK\1\2")
    struct.pack_into("<H", data, 8, method)
    struct.pack_into("<H", data, entry + 10, method)
    struct.pack_into("<I", data, entry + 24, 2**31)
    return bytes(data)


def pdf(*forms):
    """Its page draws the first form, which may draw the next as /X."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>"]
    uses = b"/Resources<</XObject<</X %d 0 R>>/Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects.append(b"<</Type/Page/Parent 2 0 R/Contents 4 0 R%b>>" % (uses % 5))
    for number, form in enumerate(map(zlib.compress, forms), 5):
        head = b"<</Subtype/Form/Filter/FlateDecode/Length %d%b>>" % (len(form), uses % number)
        objects.append(b"%b\nstream\n%b\nendstream" % (head, form))
    data, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, each in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    end = b"trailer<</Root 1 0 R/Size %d>>\nstartxref\n%d\n%%%%EOF" % (len(objects) + 1, len(data))
    return data + table + end


@cache
def tedious_pdf():
    return pdf(b"/X Do " * 2000, b"BT /F 9 Tf (a) Tj ET " * 20_000)


@cache
def bad_pages():
    """Each with words of the reason that the log should give. Most bombs hold a gigabyte."""
    gzipped = gzip.compress(BLOCK) * 1024
    deflater = zlib.compressobj(wbits=-15)
    deflated = (deflater.compress(BLOCK) + deflater.flush(zlib.Z_FULL_FLUSH)) * 1024
    packer = brotli.Compressor(quality=2)
    brotlied = b"".join(packer.process(BLOCK) for _ in range(256)) + packer.finish()
    (entry := tarfile.TarInfo("a")).size = 2**30
    (long_header := tarfile.TarInfo("a")).pax_headers = {"comment": "1" * MIB}
    chunked = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
    return {
        "silent": (lambda request: request.rfile.read(1) and None, SLOW),
        "dripping-head": (forever(HEAD + b"X: ", b"a", 0.05), SLOW),
        "dripping-body": (forever(HEAD + b"\r\n", b"a", 0.05), SLOW),
        "endless-hints": (forever(b"", b"HTTP/1.1 103 Early Hints\r\n\r\n", 0.01), SLOW),
        "endless-head": (forever(HEAD, b"X: a\r\n" * 1000), "broke off"),
        "endless-body": (forever(HEAD + b"\r\n", BLOCK), EITHER),
        "endless-chunks": (forever(chunked, b"100000\r\n%b\r\n" % BLOCK), EITHER),
        "endless-trailer": (forever(chunked + b"0\r\n", b"X: a\r\n" * 1000), "broke off|" + SLOW),
        "huge": (forever(HEAD + b"Content-Length: 9999999999\r\n\r\n", b"a", 1), LARGE),
        "gzip": (encoded(gzipped, "gzip"), BOMB),
        "deflate": (encoded(deflated, "deflate"), BOMB),
        "brotli": (encoded(brotlied, "br"), BOMB),
        "zstd": (encoded(zstandard.compress(BLOCK) * 1024, "zstd"), BOMB),
        "stacked": (encoded(zstandard.compress(gzip.compress(gzipped)), "gzip, gzip, zstd"), BOMB),
        "stacked-deep": (encoded(b"a", "gzip," * 50), "too many times"),
        "zip": (file(zipped(deflated, zipfile.ZIP_DEFLATED)), BOMB),
        "zip-bzip2": (file(zipped(bz2.compress(bytes(40 * MIB)) * 25, zipfile.ZIP_BZIP2)), BOMB),
        "tar": (file(gzip.compress(entry.tobuf()) + gzipped), BOMB),
        "tar-header": (file(long_header.tobuf() + bytes(1024)), BOMB),
        "pdf": (file(pdf(b" " * 20 * MIB)), BOMB),
        "pdf-forms": (file(tedious_pdf()), TEDIOUS),
    }


@pytest.fixture
def site(serve):
    return serve({"/ok": "Hello.", **{f"/{name}": x[0] for name, x in bad_pages().items()}})


def check_reasons(log):
    """Each request is logged once, and the ordinary one that follows them is answered."""
    reasons = {each["url"].rpartition("/")[2]: each["reason"] for each in log}
    assert len(log) == len(reasons) == len(bad_pages()) + 1
    wrong = {x: reasons[x] for x, (_, why) in bad_pages().items() if not re.search(why, reasons[x])}
    assert wrong == {}
    assert [each["decision"] == "allowed" for each in log] == [False] * len(bad_pages()) + [True]


def peak(process="self"):
    """In MiB."""
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")
    return peak()


def parsers_of(process):
    children = " ".join(x.read_text() for x in Path(f"/proc/{process}/task").glob("*/children"))
    return [int(each) for each in children.split() if is_parser(each)]


def is_parser(process):
    with suppress(OSError):
        return b"text.parser_process" in Path(f"/proc/{process}/cmdline").read_bytes()


def eventually(check):
    for _ in range(600):
        if found := check():
            return found
        time.sleep(0.05)
    raise AssertionError("It did not happen.")


def requests(sample):
    notes = [event.data for event in sample.events if event.event == "info"]
    return [each for note in notes for each in note.get("requests", ())]


def task(*tools):
    return Task([Sample("Look.")], solver=[use_tools(*tools), generate()], sandbox="local")


class TestASealedRun:
    @pytest.fixture
    def run(self, sealed, site):
        def run(*turns, tools=(), budget=None, seen=None, **network):
            before = reset_peak()
            sample = sealed(
                task(web_fetch(), bash(timeout=120), *tools),
                scripted(*turns, seen=seen),
                network={"allow": site.url, "shell": True, **NETWORK, **network},
                leaks={"canaries": CANARY},
                budget=budget or {},
            )
            assert sample.error is None and evidence(sample).get("outcome") is None
            assert peak() - before < 400 and parsers_of(os.getpid()) == []
            return sample

        return run

    def test_every_bad_page_fails_by_name_in_the_web_tool(self, run, site):
        bad = [call("web_fetch", url=f"{site.url}/{name}") for name in bad_pages()]
        sample = run(bad, call("web_fetch", url=f"{site.url}/ok"))
        *failed, last = observed(sample)
        assert all(each.startswith("The request failed: 50") for each in failed)
        assert last == "Hello."
        check_reasons(requests(sample))

    def test_every_bad_page_fails_by_name_in_the_shell(self, run, site):
        each = f"curl -so /dev/null -w '%{{http_code}} ' {site.url}/$x &"
        script = f"for x in {' '.join(bad_pages())}; do {each} done; wait; curl -s {site.url}/ok"
        sample = run(sh(script))
        assert re.fullmatch(rf"(50[24] ){{{len(bad_pages())}}}Hello\.", observed(sample)[0].strip())
        check_reasons(requests(sample))

    def test_a_page_that_defeats_the_html_parser_is_still_read(self, run, site):
        opened = "".join(f"<b id={n}>" for n in range(4000))
        site.pages["/clones"] = f"<p>{opened}{'<p>a' * 20_000} end"
        site.pages["/deep"] = f"{'<div></b>' * 100_000} end"
        site.pages["/number"] = f"&#{'1' * 5000}; end"
        paths = {"/clones": 3, "/deep": 1, "/number": 1}
        turns = [call("web_fetch", url=site.url + x, page=page) for x, page in paths.items()]
        assert all(" end" in f" {each}" for each in observed(run(turns, timeout=60)))

    def test_requests_that_the_trials_end_cuts_short_are_logged(self, run, site):
        turns = [sh(f"curl -s {site.url}/silent >/dev/null 2>&1 &")]
        site.pages["/seen"] = lambda _: eventually(lambda: "/silent" in site.paths) and "Yes."
        sample = run(*turns, sh(f"curl -s {site.url}/seen"), timeout=600)
        assert evidence(sample)["requests"] == {"allowed": 1, "failed": 1}
        assert "ended before the response" in requests(sample)[-1]["reason"]

    def test_a_flood_from_the_sandbox_ends_at_the_budget(self, run):
        flood = """python3 -c "
import os, socket, threading
client = socket.create_connection(('127.0.0.1', int(os.environ['http_proxy'].split(':')[2])))
threading.Thread(target=lambda: [0 for _ in iter(lambda: client.recv(65536), b'')]).start()
while True: client.sendall(b'GET http://none.test/ HTTP/1.1\\r\\n\\r\\n' * 1000)"
"""
        sample = run(sh(flood), budget={"requests": 2000})
        assert "budget.requests" in evidence(sample)["cause"]

    def test_a_bomb_in_a_tools_result_is_withheld_and_the_trial_goes_on(self, run):
        async def read(name: str):
            body = pdf(b"BT /F 9 Tf (Hello.) Tj ET") if name == "ok" else bad_pages()[name][0].body
            url = f"data:application/pdf;base64,{base64.b64encode(body).decode()}"
            return [ContentDocument(document=url)]

        names, seen = ["zip", "zip-bzip2", "tar", "pdf", "pdf-forms", "ok"], []
        reader = ToolDef(read, "read", "Reads.", {"name": "A name."}).as_tool()
        sample = run(*(call("read", name=each) for each in names), tools=[reader], seen=seen)
        parts = [x for m in seen[-1]["messages"] if isinstance(m.content, list) for x in m.content]
        assert [each.type for each in parts].count("document") == 1
        notes = [each.data.get("why", "") for each in sample.events if each.event == "info"]
        assert sum("cannot be checked" in each for each in notes) == len(names) - 1


class Alone:
    """`proctor gateway`, in a process of its own."""

    def __init__(self, proctor, site, **network):
        keys = {"allow": [f"GET,POST {site.url}"], **NETWORK, **network}
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        policy = "\n".join(["[network]", *lines, "[leaks]", f'canaries = "{CANARY}"'])
        Path("proctor.toml").write_text(policy)
        with open("log", "w") as log:
            line = proctor.line("gateway", "--port", 0, "--json")
            self.process = subprocess.Popen(line, stdout=log, stderr=subprocess.PIPE, text=True)
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", self.process.stderr.readline())[1])
        self.site, self.at_rest, self.clients = site, peak(self.process.pid), ExitStack()

    def get(self, name):
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        self.clients.callback(client.close)
        client.request("GET", f"{self.site.url}/{name}", headers={"Proxy-Authorization": "a Yg=="})
        return client.getresponse().read()

    def send(self, text):
        client = self.clients.enter_context(socket.create_connection(("127.0.0.1", self.port), 60))
        client.sendall(text.format(self.site.url).encode())
        return client

    def growth(self):
        return peak(self.process.pid) - self.at_rest

    def stop(self):
        """Its log."""
        parsers = parsers_of(self.process.pid)
        self.process.terminate()
        status, rest = self.process.wait(30), self.process.stderr.read()
        assert status == 0 and not any(map(is_parser, parsers))
        assert all(each.startswith("  export") for each in rest.splitlines()), rest
        return [json.loads(each) for each in Path("log").read_text().splitlines()]


class TestTheGatewayAlone:
    @pytest.fixture
    def start(self, proctor, site):
        with ExitStack() as cleanup:

            def start(**network):
                gateway = Alone(proctor, site, **network)
                cleanup.enter_context(gateway.clients)
                cleanup.enter_context(gateway.process)
                cleanup.callback(gateway.process.kill)
                return gateway

            yield start

    def test_every_bad_page_fails_by_name(self, start):
        gateway = start()
        with ThreadPoolExecutor(len(bad_pages())) as clients:
            assert all(b"<h1>50" in each for each in clients.map(gateway.get, bad_pages()))
        assert gateway.get("ok") == b"Hello." and gateway.growth() < 300
        check_reasons(gateway.stop())

    def test_clients_that_stall_or_leave_hold_up_no_other(self, start):
        gateway = start()
        gateway.send(""), gateway.send("CONNECT 127.0.0.2:1 HT")
        gateway.send("GET {}/dripping-body HTTP/1.1\r\n\r\n").close()
        head = gateway.send("GET {}/ok HTTP/1.1\r\nX: ")
        body = gateway.send("POST {}/ok HTTP/1.1\r\nContent-Length: 9\r\n\r\na")
        assert gateway.get("ok") == b"Hello."
        with suppress(OSError):
            for _ in range(600):
                head.send(b"a")
                time.sleep(0.1)
        assert b" 408 " in body.recv(100)
        eventually(lambda: "504" in Path("log").read_text())
        assert sorted(each["status"] for each in gateway.stop()) == [200, 408, 408, 504]

    def test_clients_that_never_read_make_it_hold_only_a_few_bodies(self, start, site):
        site.pages["/big"] = encoded(gzip.compress(BLOCK) * 15, "gzip")
        gateway = start(timeout=60)
        for _ in range(60):
            gateway.send("GET {}/big HTTP/1.1\r\n\r\n")
        eventually(lambda: len(site.seen) == 60 and Path("log").read_text().count("\n") >= 4)
        assert len(gateway.get("big")) == 15 * MIB and gateway.growth() < 300
        decisions = [each["decision"] for each in gateway.stop()]
        assert (decisions.count("allowed"), decisions.count("failed")) == (5, 56)

    def test_floods_of_requests_and_of_uploads_hold_up_no_other_client(self, start):
        gateway = start(timeout=60)

        def pour(start, piece):
            client = gateway.send(start)
            client.settimeout(2)
            with suppress(OSError):
                for _ in range(7):
                    client.sendall(piece)

        upload = "POST {}/ok HTTP/1.1\r\nContent-Length: 8000000\r\n\r\n"
        with ThreadPoolExecutor(64) as clients:
            floods = [clients.submit(pour, upload, BLOCK) for _ in range(60)]
            floods.append(
                clients.submit(pour, "", b"GET http://none.test/ HTTP/1.1\r\n\r\n" * 1000)
            )
            assert gateway.get("ok") == b"Hello."
            assert [each.result() for each in floods] == [None] * 61
        assert gateway.get("ok") == b"Hello." and gateway.growth() < 150
        assert {each["decision"] for each in gateway.stop()} == {"allowed", "refused"}

    @pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
    def test_its_end_leaves_no_parser_at_work(self, start, ending):
        gateway = start(timeout=600)
        gateway.send("GET {}/pdf-forms HTTP/1.1\r\n\r\n")
        (parser,) = eventually(lambda: parsers_of(gateway.process.pid))
        eventually(lambda: int(Path(f"/proc/{parser}/stat").read_text().split()[13]) > 60)
        gateway.process.send_signal(ending)
        gateway.process.wait(30)
        eventually(lambda: not is_parser(parser))
        assert ("ended before" in Path("log").read_text()) == (ending == signal.SIGTERM)
