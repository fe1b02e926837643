"""These functions wait for and look at the host's processes, to see what a sandbox left behind."""

import contextlib
import time
from pathlib import Path


def running(marker):
    """Returns the pids of live processes whose command line holds the marker."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if marker.encode() in file.read_bytes():
                found.append(int(file.parent.name))
    return found


def eventually(condition, seconds=60):
    """Waits until the function returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"The condition did not hold within {seconds} s."
        time.sleep(0.02)
