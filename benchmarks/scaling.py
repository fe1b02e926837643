"""Proctor's own cost for each trial and each turn, at one size and at ten times that."""

import json
import os
import subprocess
import sys
import tempfile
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
    """With every guard on."""
    (home / "proctor.toml").write_text(POLICY)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    sizes = ("-T", f"trials={trials}", "-T", f"each={commands}", "--max-samples", 16)
    places = ("--policy", home / "proctor.toml", "--out", home / "run")
    costs = measured(home, "run", "commands_task.py", *sizes, *places, *more)
    costs.stored = sum(file.stat().st_size for file in (home / "run").rglob("*"))
    return costs


def in_new_home(work):
    with tempfile.TemporaryDirectory() as home:
        return work(Path(home))


def _compared(unit, sizes, runs):
    parts = [
        f"{1000 * x.own / n:.2f} ms at {size:,} (Inspect's own: {1000 * x.inspect / n:.1f} ms)"
        for size, (n, x) in zip(sizes, runs, strict=True)
    ]
    (few, small), (many, large) = runs
    ratio = (large.own / many) / (small.own / few)
    return f"{ratio:.2f} times the cost a {unit}: {', '.join(parts)}"


def trials(sizes=(1000, 10_000)):
    def both(home, size):
        return run(home, size, 1), measured(home, "report", home / "run")

    (small, read), (large, read_large) = (in_new_home(lambda x, n=n: both(x, n)) for n in sizes)
    more = sizes[1] - sizes[0]
    return (
        f"{_compared('trial', sizes, list(zip(sizes, (small, large), strict=True)))}. Each further "
        f"trial takes {(large.peak - small.peak) / more / 1000:.1f} kB of memory and "
        f"{(large.stored - small.stored) / more / 1000:.1f} kB of disk, and in a report "
        f"{1000 * (read_large.all - read.all) / more:.2f} ms and "
        f"{(read_large.peak - read.peak) / more / 1000:.1f} kB"
    )


def turns(sizes=(100, 1000), total=2000):
    runs = [(total, in_new_home(lambda x, n=n: run(x, total // n, n))) for n in sizes]
    return _compared("turn", sizes, runs)


def on_ray(sizes=(300, 3000)):
    """The driver's cost, with two local nodes. Starts them in namespaces of their own."""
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
        small, large = (in_new_home(lambda x, n=n: run(x, n, 1, "--ray", ADDRESS)) for n in sizes)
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
