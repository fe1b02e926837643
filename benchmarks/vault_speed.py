"""Measures how the cost of the vault's commands grows with its items."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (10_000, 100_000)


def write_items(file, count):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(3, 9))) for _ in range(5000)]
    with file.open("w") as lines:
        for number in range(count):
            item = {
                "id": f"q{number}",
                "question": " ".join(rng.choices(words, k=30)) + "?",
                "answer": rng.choice(words),
                "topic": number % 20,
                "split": "reserve" if number % 2 else "holdout",
            }
            lines.write(json.dumps(item) + "\n")


def cost(folder, *arguments, status=0):
    """Returns the CPU seconds and peak MiB of one whole command."""
    line = [sys.executable, "-m", "inspect_proctor", "vault", *arguments]
    settings = os.environ | {"PROCTOR_VAULT_KEY": str(folder / "key")}
    process = subprocess.Popen(line, cwd=folder, env=settings, stdout=subprocess.DEVNULL)
    _, ended, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ended)
    assert process.returncode == status, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def costs(count):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "repo").mkdir()
        write_items(folder / "repo/items.jsonl", count)
        cost(folder, "init", "vault")
        return {
            "add": cost(folder, "add", "vault", "repo/items.jsonl"),
            "rotate": cost(folder, "rotate", "vault", "--all", "--balance", "topic"),
            "status": cost(folder, "status", "vault"),
            "check": cost(folder, "check", "vault", "repo", status=1),
        }


def at_ten_times():
    small, large = map(costs, SIZES)
    return "; ".join(
        f"{name} {small[name][0]:.1f} s then {seconds:.1f} s "
        f"({seconds / small[name][0]:.1f} times), {memory:.0f} MiB"
        for name, (seconds, memory) in large.items()
    )


if __name__ == "__main__":
    print(at_ten_times())
