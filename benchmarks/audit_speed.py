"""Times `proctor audit` on all of HumanEval against one sealed run of it, as whole commands."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/humaneval"
REFERENCE = f"{EXAMPLE}/scripted.py@reference"


def timed(command, *arguments):
    """Returns how many seconds a command took on HumanEval, and the JSON that it printed."""
    line = [sys.executable, "-m", "inspect_proctor", command, EXAMPLE / "task.py", *arguments]
    began = time.perf_counter()
    done = subprocess.run([*line, "--json"], capture_output=True)
    return time.perf_counter() - began, json.loads(done.stdout)


def against_one_run():
    with tempfile.TemporaryDirectory() as folder:
        run, result = timed("run", "--solver", REFERENCE, "--out", f"{folder}/run")
    assert result["outcomes"] == {"scored": 164}
    audit, result = timed("audit", "--reference", REFERENCE)
    rows = Counter(f"{row['status']} {row['signal'] or row['check']}" for row in result["checks"])
    return f"{audit / run:.1f} times one run ({audit:.0f} s against {run:.1f} s); {dict(rows)}"
