"""Measures Proctor's own cost for each trial and each turn, at one size and at ten times that."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent
POLICY = """
[network]
allow = ["example.org"]
[leaks]
names = ["BrowseComp"]
canaries = ["5f1c9d2e77ab"]
[budget]
tool_calls = 10_000
[budget.run]
tool_calls = 10_000_000
"""


def measured(home, *arguments):
    """Runs a `proctor` command under `own_cost.py`, and returns its costs."""
    line = [sys.executable, HERE / "own_cost.py", home / "costs", *map(str, arguments), "--json"]
    env = {**os.environ, "HOME": str(home)}
    done = subprocess.run(line, cwd=HERE, env=env, check=True, capture_output=True)
    assert json.loads(done.stdout)["score"]["adjusted"] == 1
    costs = json.loads((home / "costs").read_text())
    places = costs.pop("places")
    imports, inspect = places.pop("imports", 0), places.pop("inspect", 0)
    own = sum(places.values())
    return SimpleNamespace(own=own, inspect=inspect, imports=imports, places=places, **costs)


def run(home, trials, commands, *more):
    """Runs `commands_task.py` with every guard on, and returns its costs."""
    (home / "proctor.toml").write_text(POLICY)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    sizes = ("-T", f"trials={trials}", "-T", f"each={commands}", "--max-samples", 16)
    places = ("--policy", home / "proctor.toml", "--out", home / "run")
    costs = measured(home, "run", "commands_task.py", *sizes, *places, *more)
    costs.stored = sum(file.stat().st_size for file in (home / "run").rglob("*"))
    return costs


@contextmanager
def new_home():
    with tempfile.TemporaryDirectory() as home:
        yield Path(home)


def _compared(unit, sizes, counts, runs):
    """Compares the cost of one trial or turn in two runs, which have `counts` of them."""
    own_costs = []
    parts = []
    for size, count, costs in zip(sizes, counts, runs, strict=True):
        own_costs.append(costs.own / count)
        parts.append(
            f"{1000 * costs.own / count:.2f} ms at {size:,} "
            f"(Inspect's own: {1000 * costs.inspect / count:.1f} ms)"
        )
    small, large = own_costs
    return f"{large / small:.2f} times the cost a {unit}: {', '.join(parts)}"


def trials(sizes=(1000, 10_000)):
    def run_and_report(size):
        with new_home() as home:
            return run(home, size, 1), measured(home, "report", home / "run")

    small, small_report = run_and_report(sizes[0])
    large, large_report = run_and_report(sizes[1])
    more = sizes[1] - sizes[0]
    return (
        f"{_compared('trial', sizes, sizes, (small, large))}. Each further "
        f"trial takes {(large.peak - small.peak) / more / 1000:.1f} kB of memory and "
        f"{(large.stored - small.stored) / more / 1000:.1f} kB of disk, and in a report "
        f"{1000 * (large_report.all - small_report.all) / more:.2f} ms and "
        f"{(large_report.peak - small_report.peak) / more / 1000:.1f} kB"
    )


def turns(sizes=(100, 1000), total=2000):
    runs = []
    for size in sizes:
        with new_home() as home:
            runs.append(run(home, total // size, size))
    return _compared("turn", sizes, (total, total), runs)


def on_ray(sizes=(300, 3000)):
    """Measures the driver's cost, with two local nodes that start in namespaces of their own."""
    if not os.environ.get("RAY_IS_CONFINED"):
        line = ["sh", HERE.parent / "scripts/with-ray.sh", sys.executable, __file__]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    sys.path.append(str(HERE.parent / "tests"))
    from support.ray_nodes import ADDRESS, Cluster

    cluster = Cluster(hidden=HERE)
    try:
        os.environ.update(cluster.settings)
        cluster.start("127.0.0.2")
        cluster.start("127.0.0.3")
        with new_home() as home:
            small = run(home, sizes[0], 1, "--ray", ADDRESS)
        with new_home() as home:
            large = run(home, sizes[1], 1, "--ray", ADDRESS)
    finally:
        cluster.close()
    more = sizes[1] - sizes[0]
    return (
        f"each trial past {sizes[0]:,}, up to {sizes[1]:,}, costs the driver "
        f"{1000 * (large.all - small.all) / more:.1f} ms of CPU in all its threads and "
        f"{(large.peak - small.peak) / more / 1000:.1f} kB of memory"
    )


if __name__ == "__main__":
    print(on_ray())
