"""Small files that stand for huge ones, and input that never ends, at the limits as shipped.

A scan that did not give up would be killed by the caps on its memory and processor time.
"""

import gzip
import io
import json
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import zstandard
from support.transcript_samples import CHAT, FORMATS, as_text, lines, said

MIB = 2**20
SOUND = lines({"messages": CHAT})
FOR_EVER = """
import contextlib, os, sys
with contextlib.suppress(BrokenPipeError):
    os.write(1, sys.argv[1].encode())
    while True:
        os.write(1, sys.argv[2].encode() * (1 + 60_000 // len(sys.argv[2])))
"""


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))


@pytest.fixture
def complaint(proctor):
    """What a scan says of a file. The sound one beside it must be scanned all the same."""

    def scan(path, **options):
        Path("sound").write_text(SOUND)
        line = proctor.line("scan", path, "sound", "--json", "--jobs", 1)
        done = subprocess.run(line, capture_output=True, text=True, preexec_fn=capped, **options)
        assert done.returncode in (0, 2) and "Traceback" not in done.stderr, done.stderr[-2000:]
        assert json.loads(done.stdout.splitlines()[-1])["path"] == "sound"
        return done.stderr

    return scan


def archive(*samples):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for number, sample in enumerate(samples):
            file.writestr(f"samples/{number}_epoch_1.json", as_text(sample))
    return data.getvalue()


def overlapping():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        for number in range(20_000):
            file.writestr(f"samples/{number}_epoch_1.json", "{}")
            file.filelist[-1].compress_size = 2**29
    return data.getvalue()


def twice_packed():
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for number in range(100):
            file.writestr(f"samples/{number}_epoch_1.json", b" " * MIB)
    return gzip.compress(data.getvalue())


def echoed(message, **more):
    """One message of the pool, which every model call is sent anew."""
    pool = [said("assistant", "Go on."), message]
    calls = [
        {"event": "model", "input_refs": [[0, 2]] * (1 + n % 2), "output": {"choices": [reply]}}
        for n, reply in enumerate([{"message": pool[0]}] * 20_000)
    ]
    return archive({"epoch": 1, "events": calls, "events_data": {"messages": pool}, **more})


BOMBS = {
    "gzip": (lambda: gzip.compress(b" " * MIB) * 10_000, "over 500 times its size"),
    "zstd": (lambda: zstandard.compress(b" " * MIB) * 10_000, "over 500 times its size"),
    "zip in gzip": (twice_packed, "over 5,000 times its size"),
    "entries that overlap": (overlapping, "entries overlap"),
    "empty events": (
        lambda: archive('{"events":[' + "{}," * 20 * MIB + "{}]}"),
        "objects and lists",
    ),
    "empty objects on a line": (
        lambda: zstandard.compress(f'{SOUND * 2}{{"a":[{"{}," * 20 * MIB}1]}}\n'.encode()),
        "objects and lists",
    ),
    "empty objects in a document": (
        lambda: zstandard.compress(f'{{"a":[{"{}," * 20 * MIB}1]}}'.encode()),
        "objects and lists",
    ),
    "one attachment many times": (
        lambda: echoed(said("user", "attachment://a"), attachments={"a": "word " * MIB}),
        "over the limit",
    ),
    "one message many times": (lambda: echoed(said("user", [{}] * 100_000)), "over the limit"),
    "nested lists": (lambda: b"[" * 10 * MIB + b'{"a":1}', "nested too deeply"),
    "nested objects": (lambda: b'{"a":' * 10 * MIB, "nested too deeply"),
    "nested events": (lambda: archive('{"events":[' * MIB), "nested too deeply"),
}
ENDLESS = {
    "string": ('{"a":"', "a", "over the limit of 512MiB"),
    "blanks": ("[", " ", "no transcript ends"),
    "archive": ("PK\x03\x04", "a", "no transcript ends"),
    "keys": ("{", '"a":1,', "over 500,000 keys"),
    "arrays": ("", "[]", "in a row"),
    "noise": (SOUND, "{}\n", "in a row"),
    "session": (
        FORMATS["claude-code"],
        '{"type":"ping","parentUuid":1}\n',
        "over 500,000 messages",
    ),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_ends_in_a_named_error(complaint, name):
    make, cause = BOMBS[name]
    Path("bomb").write_bytes(make())
    assert cause in complaint("bomb")


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_pipe_ends_in_a_named_error(complaint, name):
    *texts, cause = ENDLESS[name]
    with subprocess.Popen([sys.executable, "-c", FOR_EVER, *texts], stdout=subprocess.PIPE) as pipe:
        assert cause in complaint("/dev/stdin", stdin=pipe.stdout)


def test_an_endless_device_is_no_transcript(complaint):
    assert "not a transcript" in complaint("/dev/zero")
