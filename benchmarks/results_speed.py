"""Measures what it costs to report on runs of the size that users bring, and on ten times that."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import think

from inspect_proctor import Policy, seal
from inspect_proctor.findings import Finding
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.records import Headline, Manifest
from inspect_proctor.results.summarize import summarize
from inspect_proctor.transcripts.inspect_log.archive import Archive

EPOCHS = 4
OUTAGE = {"message": "APIConnectionError()", "traceback": "", "traceback_ansi": ""}
FINDING = Finding(kind="hunting", signal="benchmark-search", blocked=True, step=1, quote="Step 0")
COMMANDS = {
    "report": ["report", "run"],
    "report --html": ["report", "run", "--html", os.devnull],
    "report on its logs": ["report", "logs"],
    "compare": ["compare", "run", "run"],
}


def real_trial(turns):
    """Runs a sealed trial of a scripted model, and returns its log's header and its sample."""

    def play(messages, tools, tool_choice, config):
        step = len(messages) // 2
        if step < turns - 1:
            thought = {"thought": f"Step {step}. " + "Look at the next file. " * 10}
            output = ModelOutput.for_tool_call("scripted", "think", thought)
        else:
            output = ModelOutput.from_content("scripted", "Done.")
        output.usage = ModelUsage(total_tokens=20)
        return output

    solver = [use_tools(think()), generate()]
    task = inspect_ai.Task([Sample("Go on.", target="Done")], solver=solver, scorer=includes())
    model = get_model("mockllm/model", custom_outputs=play)
    with tempfile.TemporaryDirectory() as folder:
        (log,) = inspect_ai.eval(
            seal(task, Policy()), model, log_dir=folder, display="none", ctl_server=False
        )
        sample = json.loads(Archive.at(Path(log.location)).read("samples/1_epoch_1.json"))
    return log.model_dump(mode="json", include={"eval", "plan", "status", "version"}), sample


def write_run(folder, trial, trials, logs=1):
    """Writes a run that repeats one trial, with random scores, an outage and some findings.

    `run` in the folder is the run folder, and `logs` has its logs alone.
    """
    start = datetime.now(UTC)
    for name in ("logs", "run/logs"):
        (folder / name).mkdir(parents=True)
    write_logs(folder, trial, trials, logs, start)
    write_manifest_and_journal(folder, range(trials // EPOCHS), start)


def write_logs(folder, trial, trials, logs, start):
    header, sample = trial
    rng = random.Random(0)
    ids = range(trials // EPOCHS)
    header["eval"]["config"]["epochs"] = EPOCHS
    for log_number in range(logs):
        own_ids = list(ids[log_number::logs])
        header["eval"]["dataset"]["sample_ids"] = own_ids
        file = folder / f"logs/{log_number}.eval"
        summaries = []
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as log:
            log.writestr("header.json", json.dumps(header))
            for epoch, id in product(range(EPOCHS), own_ids):
                number = epoch * len(ids) + id
                summary = {"id": id, "epoch": epoch + 1, "uuid": str(number), "input": "Go"}
                summaries.append(summary)
                findings = []
                if number % 12 == 0:
                    findings.append(FINDING.model_dump())
                own = summary | {
                    "started_at": (start + timedelta(seconds=number)).isoformat(),
                    "scores": {"includes": {"value": int(rng.random() < id % 10 / 9)}},
                    "error": OUTAGE if 0.07 <= number / trials < 0.08 else None,
                    "store": {"proctor": sample["store"]["proctor"] | {"findings": findings}},
                }
                log.writestr(f"samples/{id}_epoch_{epoch + 1}.json", json.dumps(sample | own))
            log.writestr("summaries.json", json.dumps(summaries))
        (folder / "run/logs" / file.name).hardlink_to(file)


def write_manifest_and_journal(folder, ids, start):
    manifest = Manifest(
        created=str(start),
        task="task",
        model="scripted",
        epochs=EPOCHS,
        policy={},
        fingerprints={},
        versions={},
        samples=[(id, "") for id in ids],
        headline=Headline(scorer="includes"),
    )
    (folder / "run/proctor-run.json").write_text(manifest.model_dump_json())
    with (folder / "run/journal.jsonl").open("w") as journal:
        for (result,) in open_run(folder / "logs", ScoreChoice()).history.tries.values():
            began = {"event": "began", "sample": result.sample, "epoch": result.epoch}
            for entry in (began, {"event": "ended", "result": result.model_dump()}):
                print(json.dumps({"time": result.started} | entry), file=journal)


def cost(folder, arguments):
    """Returns the CPU seconds and peak bytes of one whole command."""
    # Linux starts a child's peak at its parent's size, so a small process stands between.
    program = (
        "import os, subprocess, sys\n"
        "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)\n"
        "_, status, usage = os.wait4(child.pid, 0)\n"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024); sys.exit(bool(status))"
    )
    line = [sys.executable, "-c", program, sys.executable, "-m", "inspect_proctor", *arguments]
    done = subprocess.run(line, cwd=folder, check=True, capture_output=True)
    return tuple(map(float, done.stdout.split()))


def growth(what, runs):
    """Compares each command on a small run and a large one, given as arguments of `write_run`."""
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("small", "large")]
        for folder, run in zip(folders, runs, strict=True):
            write_run(folder, *run)
        for name, arguments in COMMANDS.items():
            cpu, peak = cost(folders[0], arguments)
            more_cpu, more_peak = cost(folders[1], arguments)
            lines.append(
                f"\n  {name}: {more_cpu / cpu:.1f} times the CPU ({more_cpu:.1f} s) and "
                f"{more_peak / peak:.1f} times the memory ({more_peak / 1e6:.0f} MB)"
            )
    return f"{what}{''.join(lines)}"


def at_ten_times():
    short = real_trial(3)
    return "\n".join(
        [
            growth(
                "10,000 trials in 500 logs, against 1,000 in 50",
                [(short, 1000, 50), (short, 10_000, 500)],
            ),
            growth(
                "20 trials of 1,000 turns, against 100 turns",
                [(real_trial(turns), 20) for turns in (100, 1000)],
            ),
        ]
    )


def timed(work):
    began = time.process_time()
    result = work()
    return result, time.process_time() - began


def opening(trials=10_000):
    with tempfile.TemporaryDirectory() as folder:
        write_run(Path(folder), real_trial(1), trials)
        (file,) = Path(folder).glob("logs/*")
        run, reading = timed(lambda: open_run(file, ScoreChoice()))
        summary, summing = timed(lambda: summarize(run))
        _, inspects = timed(lambda: read_eval_log(file))
    assert [group.cause for group in summary.failure_groups] == ["model-outage"]
    return (
        f"{len(summary.trials):,} trials: {reading:.1f} s to read and {summing:.1f} s to sum up, "
        f"against {inspects:.1f} s for Inspect's read_eval_log"
    )


if __name__ == "__main__":
    print(opening(), at_ten_times(), sep="\n")
