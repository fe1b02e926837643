"""Looks at the host's processes, to see what a sandbox left behind."""

import contextlib
import re
import shutil
import subprocess
import time
from pathlib import Path


def running(marker):
    """The pids of live processes whose command line holds the marker."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if marker.encode() in file.read_bytes():
                found.append(int(file.parent.name))
    return found


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def add_programs(root, names):
    """The host's own, with their libraries."""
    programs = [shutil.which(name, path="/usr/bin:/bin") for name in names.split()]
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    places = {path: path for path in re.findall(r"(/\S+) \(0x", listed)}
    for source, place in (places | {x: f"/bin/{Path(x).name}" for x in programs}).items():
        (root / place[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / place[1:])
