"""`python own_cost.py FILE ARGS` is `proctor ARGS`, and writes to FILE where its CPU time went.

The main thread's stack is sampled. Time is Proctor's when Proctor's code is on the stack below the
call of Inspect's `eval`, or that call is not running. So what a guard asks of Inspect is Proctor's.
"""

import atexit
import json
import resource
import signal
import sys
import time
from collections import Counter
from pathlib import Path

spent = Counter()
clock = [0.0]


def place_of(frame):
    """The innermost function of Proctor's."""
    found = None
    while frame:
        code = frame.f_code
        if code.co_name == "_find_and_load":
            return "imports"
        if not found and "/inspect_proctor/" in code.co_filename:
            found = f"{code.co_filename.rpartition('/inspect_proctor/')[2]}:{code.co_name}"
        frame = frame.f_back
    return "inspect" if found in (None, "runner/evaluating.py:evaluate") else found


def sample(_, frame):
    spent[place_of(frame)] += time.thread_time() - clock[0]
    clock[0] = time.thread_time()


def write(file):
    signal.setitimer(signal.ITIMER_PROF, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    result = {"places": dict(spent.most_common()), "all": time.process_time(), "peak": peak}
    Path(file).write_text(json.dumps(result))


if __name__ == "__main__":
    from inspect_proctor.cli.app import main

    atexit.register(write, sys.argv.pop(1))
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    main()
