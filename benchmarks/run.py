"""Runs each benchmark beside its peer, and prints the ratios.

Name benchmarks as arguments to run only those. Each has a process of its own, so one that fails
does not end the others. The exit status is 1 if any failed.
"""

import os
import pkgutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(__file__).parents[1] / "scripts"
NOT_MEASURED = "not measured"
"""A result begins with these words if the benchmark lacks what it needs."""
_NOT_MEASURED_STATUS = 3
_OUTCOME_OF_STATUS = {0: "measured", _NOT_MEASURED_STATUS: NOT_MEASURED}


class Benchmark(NamedTuple):
    function: str
    wrapper: str | None = None
    """This script starts the engine or cluster that it needs."""


BENCHMARKS = {
    "help": Benchmark("help_speed:against_inspect"),
    "run": Benchmark("sealed_run:against_plain_inspect"),
    "trials": Benchmark("scaling:trials"),
    "turns": Benchmark("scaling:turns"),
    "ray": Benchmark("scaling:on_ray"),
    "workspace": Benchmark("sandboxes:large_workspace"),
    "memory": Benchmark("sandboxes:memory_each"),
    "gateway": Benchmark("gateway_speed:against_mitmproxy"),
    "gateway-memory": Benchmark("gateway_speed:memory_at_ten_times"),
    "censor": Benchmark("censor:on_humaneval"),
    "censor-searches": Benchmark("censor:on_ordinary_searches"),
    "scan": Benchmark("scan_speed:against_scout"),
    "scan-memory": Benchmark("scan_speed:memory_at_ten_times"),
    "scan-linear": Benchmark("scan_speed:at_ten_times_the_length"),
    "scan-turns": Benchmark("scan_speed:at_ten_times_the_turns"),
    "detector": Benchmark("detector:accuracy"),
    "results": Benchmark("results_speed:opening"),
    "results-growth": Benchmark("results_speed:at_ten_times"),
    "audit": Benchmark("audit_speed:against_one_run"),
    "vault": Benchmark("vault_speed:at_ten_times"),
    "docker": Benchmark("docker_wrap:against_plain_docker", "with-docker.sh"),
    "image": Benchmark("image_speed:end_to_end", "with-docker.sh"),
    "image-start": Benchmark("image_speed:to_start", "with-docker.sh"),
}
# These have no peer and take about half an hour together, so they run only when they are named.
SIMULATIONS = {
    "intervals": Benchmark("calibration:intervals_and_differences"),
    "one-epoch": Benchmark("calibration:one_epoch"),
    "clustered": Benchmark("calibration:clustered"),
    "verdicts": Benchmark("verdicts:verdicts"),
    "false-causes": Benchmark("calibration:false_causes"),
}


def measure(name, function):
    """Runs one benchmark in this process, and returns the exit status."""
    result = str(pkgutil.resolve_name(function)())
    print(f"{name}: {result}")
    if result.startswith(NOT_MEASURED):
        return _NOT_MEASURED_STATUS
    return 0


def launch(name, benchmark):
    """Runs one benchmark in a process of its own, and returns how it ended."""
    command = [sys.executable, __file__, "--here", name, benchmark.function]
    if benchmark.wrapper:
        if os.geteuid() != 0:
            print(f"{name}: {NOT_MEASURED}: scripts/{benchmark.wrapper} needs root", flush=True)
            return NOT_MEASURED
        command = ["sh", SCRIPTS / benchmark.wrapper, *command]
    status = subprocess.run(command).returncode
    if status not in _OUTCOME_OF_STATUS:
        print(f"{name}: failed, with exit status {status}", flush=True)
    return _OUTCOME_OF_STATUS.get(status, "failed")


def main(names):
    known = BENCHMARKS | SIMULATIONS
    unknown = [name for name in names if name not in known]
    if unknown:
        print(f'No benchmark is named "{unknown[0]}". Choose from:', *known, file=sys.stderr)
        return 2
    ended = defaultdict(list)
    for name in names or BENCHMARKS:
        ended[launch(name, known[name])].append(name)
    print(f"\nMeasured {len(ended['measured'])} of {len(names or BENCHMARKS)}.")
    for end in (NOT_MEASURED, "failed"):
        if ended[end]:
            print(f"{end.capitalize()}: {', '.join(ended[end])}.")
    return 1 if ended["failed"] else 0


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        sys.exit(measure(*sys.argv[2:]))
    sys.exit(main(sys.argv[1:]))
