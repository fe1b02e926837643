"""Times `proctor --help` against `inspect --help`, as whole commands."""

import compileall
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import inspect_proctor

SCRIPTS = Path(sys.executable).parent
# The development dependencies bring plug-ins that Inspect would load. They must not count for us.
INSPECT = """
import importlib.metadata as metadata, sys
every = metadata.entry_points
metadata.entry_points = lambda **selection: (
    metadata.EntryPoints() if selection.get("group") == "inspect_ai" else every(**selection)
)
(script,) = every(group="console_scripts", name="inspect")
sys.exit(script.load()())
"""


def seconds(command):
    """Returns the CPU seconds and the wall-clock seconds that a command's help takes."""

    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, began = used(), time.perf_counter()
    printed = subprocess.run([*command, "--help"], check=True, capture_output=True, text=True)
    assert "Commands:" in printed.stdout
    return used() - before, time.perf_counter() - began


def against_inspect(rounds=7):
    # An installed package has its bytecode, as Inspect has. A checkout may not.
    compileall.compile_dir(Path(inspect_proctor.__file__).parent, quiet=1)
    own_times = []
    peer_times = []
    for _ in range(rounds):
        own_times.append(seconds([SCRIPTS / "proctor"]))
        peer_times.append(seconds([sys.executable, "-c", INSPECT]))
    cpu, clock = map(statistics.median, zip(*own_times, strict=True))
    peer_cpu, peer_clock = map(statistics.median, zip(*peer_times, strict=True))
    return (
        f"{clock / peer_clock:.3f} of `inspect --help`'s time ({clock:.3f} s against "
        f"{peer_clock:.2f} s), and {cpu / peer_cpu:.3f} of its CPU time; medians of {rounds}"
    )


if __name__ == "__main__":
    print(against_inspect())
