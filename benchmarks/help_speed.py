"""`proctor --help` beside `inspect --help`, as whole commands."""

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
    """Of CPU, and by the clock."""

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
    commands = [SCRIPTS / "proctor"], [sys.executable, "-c", INSPECT]
    taken = [[seconds(command) for command in commands] for _ in range(rounds)]
    (cpu, clock), (peer_cpu, peer_clock) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*taken, strict=True)
    )
    return (
        f"{clock / peer_clock:.3f} of `inspect --help`'s time ({clock:.3f} s against "
        f"{peer_clock:.2f} s), and {cpu / peer_cpu:.3f} of its CPU time; medians of {rounds}"
    )


if __name__ == "__main__":
    print(against_inspect())
