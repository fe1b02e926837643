"""Times `proctor gateway`, with the censor on, against mitmproxy with no rules, on loopback."""

import asyncio
import multiprocessing
import random
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import aiohttp
from aiohttp import web

from inspect_proctor.gateway.proxy.certificates import CertificateAuthority

CONNECTIONS = 16
REQUESTS = 3000
ROUNDS = 3
TOOLS = Path(__file__).parents[1] / ".tools"
POLICY = """
[network]
allow = ["{site}"]
ca_file = "site.pem"
[leaks]
names = ["BrowseComp", "SimpleQA"]
canaries = ["26b5c67b-b0e6-4e6d-9d9b-5f1c9d2e"]
files = ["gold.txt"]
"""


def prose(seed, size):
    """Returns `size` characters of random words."""
    words = sorted(set(Path(random.__file__).read_text().lower().split()))
    words = [word for word in words if word.isalpha()]
    return " ".join(random.Random(seed).choices(words, k=size))[:size]


def serve(listener, folder):
    """Serves 100 pages of 10,000 bytes over HTTPS."""
    authority = CertificateAuthority()
    (folder / "site.pem").write_text(authority.certificate)
    pages = [f"<html><title>Notes</title><p>{prose(n, 9960)}</p></html>" for n in range(100)]

    async def page(request):
        return web.Response(text=pages[int(request.path[1:]) % 100], content_type="text/html")

    app = web.Application()
    app.router.add_get("/{number}", page)
    web.run_app(app, sock=listener, ssl_context=authority.context_for("127.0.0.2"), print=None)


@contextmanager
def site():
    """Starts the site in a process of its own. Yields a folder with its policy, and its URL."""
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.2", 0)) as listener:
        folder, url = Path(name), f"https://127.0.0.2:{listener.getsockname()[1]}"
        (folder / "gold.txt").write_text(prose("gold", 5000))
        (folder / "proctor.toml").write_text(POLICY.format(site=url))
        process = multiprocessing.get_context("fork").Process(target=serve, args=(listener, folder))
        process.start()
        try:
            wait_for(lambda: (folder / "site.pem").stat().st_size)
            yield folder, url
        finally:
            process.kill()


def is_listening(port):
    with socket.create_connection(("127.0.0.1", port)):
        return True


def wait_for(check):
    for _ in range(600):
        try:
            if check():
                return
        except OSError:
            pass
        time.sleep(0.1)
    raise SystemExit("A server did not start.")


@contextmanager
def proxy(folder, command, certificate):
    """Yields the process, and a function that makes requests and returns their rate."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, str(port)], cwd=folder, **quiet) as process:
        try:
            wait_for(lambda: is_listening(port))
            trust = ssl.create_default_context(cafile=folder / certificate)
            yield process, lambda url, count: asyncio.run(load(url, port, trust, count))
        finally:
            process.terminate()


async def load(url, port, trust, count):
    """Makes `count` requests through the proxy, and returns the requests per second."""
    numbers = iter(range(count))
    through = {"proxy": f"http://127.0.0.1:{port}", "ssl": trust}

    async def client(session):
        for number in numbers:
            async with session.get(f"{url}/{number}", **through) as response:
                assert (response.status, len(await response.read())) == (200, 10_000)

    async with aiohttp.ClientSession() as session:
        began = time.perf_counter()
        await asyncio.gather(*(client(session) for _ in range(CONNECTIONS)))
        return count / (time.perf_counter() - began)


def ours(folder):
    command = [sys.executable, "-m", "inspect_proctor", "gateway", "--certificate", "ca.pem"]
    return proxy(folder, [*command, "--port"], "ca.pem")


def mitmproxy(folder):
    """Starts mitmproxy from an environment of its own, because its pins clash with ours."""
    program = TOOLS / "mitmproxy/bin/mitmdump"
    if not program.exists():
        uv = shutil.which("uv") or TOOLS / "bin/uv"
        subprocess.run([uv, "venv", "-q", "--clear", program.parents[1]], check=True)
        python = program.with_name("python")
        subprocess.run([uv, "pip", "install", "-q", "-p", python, "mitmproxy"], check=True)
    settings = ["--set", "confdir=.", "--set", "ssl_verify_upstream_trusted_ca=site.pem"]
    command = [program, "-q", *settings, "--listen-host", "127.0.0.1", "--listen-port"]
    return proxy(folder, command, "mitmproxy-ca-cert.pem")


def against_mitmproxy():
    with site() as (folder, url), ours(folder) as (_, own), mitmproxy(folder) as (_, peer):
        # Both are warmed up first.
        own(url, 100)
        peer(url, 100)
        rounds = [(own(url, REQUESTS), peer(url, REQUESTS)) for _ in range(ROUNDS)]
    ratios = sorted(own_rate / peer_rate for own_rate, peer_rate in rounds)
    own_rate, peer_rate = map(median, zip(*rounds, strict=True))
    return (
        f"{median(ratios):.2f} times mitmproxy (rounds {ratios[0]:.2f} to {ratios[-1]:.2f}; "
        f"{own_rate:,.0f} against {peer_rate:,.0f} requests a second)"
    )


def memory_at_ten_times():
    def peak_megabytes(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    with site() as (folder, url), ours(folder) as (process, own):
        own(url, REQUESTS)
        before = peak_megabytes(process)
        own(url, 9 * REQUESTS)
        after = peak_megabytes(process)
    return (
        f"{after / before:.2f} times at ten times the requests "
        f"({after:.0f} MB after {10 * REQUESTS:,}, {before:.0f} MB after {REQUESTS:,})"
    )
