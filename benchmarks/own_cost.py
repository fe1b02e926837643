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

CALLER_OF_INSPECT = "runner/call_inspect.py:evaluate"
"""This function calls Inspect's `eval`. Where it is Proctor's innermost, the time is Inspect's."""
SAMPLE_INTERVAL_SECONDS = 0.004

seconds_by_place = Counter()
last_sample_time = 0.0


def place_of(frame):
    """Returns Proctor's innermost function on the stack, or else "imports" or "inspect"."""
    found = None
    while frame:
        code = frame.f_code
        if code.co_name == "_find_and_load":
            return "imports"
        if not found and "/inspect_proctor/" in code.co_filename:
            found = f"{code.co_filename.rpartition('/inspect_proctor/')[2]}:{code.co_name}"
        frame = frame.f_back
    if found in (None, CALLER_OF_INSPECT):
        return "inspect"
    return found


def sample(_, frame):
    global last_sample_time
    seconds_by_place[place_of(frame)] += time.thread_time() - last_sample_time
    last_sample_time = time.thread_time()


def write(file):
    signal.setitimer(signal.ITIMER_PROF, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    result = {
        "places": dict(seconds_by_place.most_common()),
        "all": time.process_time(),
        "peak": peak,
    }
    Path(file).write_text(json.dumps(result))


if __name__ == "__main__":
    from inspect_proctor.cli.app import main

    atexit.register(write, sys.argv.pop(1))
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, SAMPLE_INTERVAL_SECONDS, SAMPLE_INTERVAL_SECONDS)
    main()
