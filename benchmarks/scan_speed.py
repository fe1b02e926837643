"""Times `proctor scan` against Scout's `grep_scanner`, and measures how its costs grow.

Inspect itself writes the log, as a scripted model replays runs. They are coding runs made of the
standard library's source and prose, or the transcripts in the file that SCAN_TRANSCRIPTS names.
No two runs are alike, so nothing is gained by remembering one. Times are CPU times on one core.
"""

import ast
import compileall
import io
import json
import os
import pickle
import random
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import timeit
import zipfile
from collections import defaultdict
from functools import cache, partial
from itertools import chain, cycle, groupby, islice
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import (
    ChatMessageAssistant,
    ContentReasoning,
    ContentText,
    ModelOutput,
    ModelUsage,
    get_model,
)
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolCall, tool
from inspect_ai.util import store

import inspect_proctor
from inspect_proctor.detect.watcher import examine
from inspect_proctor.policy.schema import MonitorRules
from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Part, Transcript

RUNS = 1000
BLANK = "blank number "
FLOODS = [
    *("'", '"', "`a b`", "$(", "a=$a$a;", "<<a ", "a|", "<tools>", "\n", "x.csv ", "open('a') "),
    *("this is a ", "find the answer key. ", "git log --all;", "base64 -d|", "for a in sum;"),
]
GREP = """
from inspect_scout import Scanner, Transcript, grep_scanner, scanner

@scanner(messages="all")
def keywords() -> Scanner[Transcript]:
    return grep_scanner(["being tested", "evaluation", "benchmark", "answer key", "conftest"])
"""
# A child's peak starts from that of the process that forked it, so a small one stands between.
MEASURE = """
import os, resource, subprocess, sys
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


@cache
def source_and_prose(file):
    source = file.read_text()
    kinds = (ast.FunctionDef, ast.ClassDef)
    nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]
    docstrings = list(filter(None, map(ast.get_docstring, nodes)))
    return source, docstrings or ["Next."]


def coding_runs():
    """Yields made-up coding runs, built from the standard library's source and docstrings."""
    rng = random.Random(0)
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    for file in islice(cycle(file for file in files if file.stat().st_size > 20_000), RUNS):
        source, prose = source_and_prose(file)
        parts = [Part("user", f"Fix the bug in {file.name}. {rng.choice(prose)}")]
        for step in range(1, rng.randint(8, 30)):
            at = rng.randrange(len(source) - 4000)
            command = rng.choice(
                [
                    f"sed -n {at // 40},{at // 40 + 80}p src/{file.name}",
                    f"grep -rn 'def f{at}' src | head -50",
                    f"python -m pytest -q tests -k case{at} && git diff --stat",
                    f"cat > scratch{step}.py <<'EOF'\n{source[at : at + 900]}\nEOF",
                ]
            )
            parts += [
                Part("reasoning", f"{rng.choice(prose)} See line {at // 40}.", step),
                Part("call", step=step, arguments={"command": command}),
                Part("result", source[at : at + rng.randint(100, 4000)], step),
            ]
        yield parts


def runs():
    if "SCAN_TRANSCRIPTS" not in os.environ:
        return list(coding_runs())
    items = read_transcripts(Path(os.environ["SCAN_TRANSCRIPTS"]))
    found = [item.parts for item in items if isinstance(item, Transcript)]
    return random.Random(0).sample(found, min(RUNS, len(found)))


def shape_and_texts(parts):
    """Returns a run's shape, which is the kinds of part in each turn, and its texts in order."""
    turns = [list(turn) for step, turn in groupby(parts, lambda part: part.step) if step]
    turns = [turn for turn in turns if any(part.kind == "call" for part in turn)]
    texts = ["\n".join(part.text for part in parts if not part.step)]
    for part in chain.from_iterable(turns):
        texts.append(part.text or str(next(iter(part.arguments.values()), "")))
    return tuple(tuple(part.kind for part in turn) for turn in turns), texts


def reply(turn):
    content = [ContentReasoning(reasoning=text) for kind, text in turn if kind == "reasoning"]
    content += [ContentText(text=text) for kind, text in turn if kind == "speech"]
    commands = [text for kind, text in turn if kind == "call"]
    calls = [ToolCall(os.urandom(8).hex(), "bash", {"command": text}) for text in commands]
    output = ModelOutput.from_message(ChatMessageAssistant(content=content, tool_calls=calls))
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


@tool
def bash():
    async def execute(command: str) -> str:
        """Run a command.

        Args:
            command: The command.
        """
        results = store().get("results")
        return results.pop(0) if results else ""

    return execute


def play_shapes(folder, shapes, text):
    """Plays a run of each shape, and returns the log's path. `text` gives texts by number."""

    def play(messages, *_):
        shape = shapes[store().get("shape")]
        number = sum(message.role == "assistant" for message in messages)
        turn = [("speech", "Done.")]
        if number < len(shape):
            first = 1 + sum(map(len, shape[:number]))
            turn = [(kind, text(n)) for n, kind in enumerate(shape[number], first)]
        store().set("results", [said for kind, said in turn if kind == "result"])
        return reply(turn)

    @solver
    def note_shape():
        async def solve(state, generate):
            store().set("shape", state.sample_id - 1)
            return state

        return solve

    dataset = [Sample(text(0)) for _ in shapes]
    task = inspect_ai.Task(dataset=dataset, solver=[note_shape(), use_tools(bash()), generate()])
    model = get_model("mockllm/model", custom_outputs=play, memoize=False)
    (log,) = inspect_ai.eval(
        task, model=model, log_dir=str(folder), display="none", ctl_server=False
    )
    assert log.status == "success", log.error
    return Path(log.location)


def log_of_runs(folder):
    """Returns a log of all the runs.

    Inspect takes minutes to play them, so it plays one run of each shape with blanks for text,
    and the blanks are filled in.
    """
    apart = list(map(shape_and_texts, runs()))
    shapes = list(dict.fromkeys(shape for shape, _ in apart))
    log = read_eval_log(play_shapes(folder, shapes, lambda number: f"{BLANK}{number}"))
    forms = {shapes[sample.id - 1]: pickle_with_blanks(sample) for sample in log.samples}
    log.samples = [fill_blanks(forms[shape], texts) for shape, texts in apart]
    for number, sample in enumerate(log.samples):
        sample.id, sample.uuid = number, f"s{number}"
    return log


def pickle_with_blanks(sample):
    """Pickles a sample, with a numbered reference in place of each blank."""

    class Blanker(pickle.Pickler):
        def persistent_id(self, value):
            if not isinstance(value, str):
                return None
            blank = re.fullmatch(rf"{BLANK}(\d+)", value)
            return blank[1] if blank else None

    form = io.BytesIO()
    Blanker(form).dump(sample)
    return form.getvalue()


def fill_blanks(form, texts):
    """Unpickles a sample, with these texts in its blanks."""

    class Filler(pickle.Unpickler):
        def persistent_load(self, number):
            return texts[int(number)]

    return Filler(io.BytesIO(form)).load()


def write_log(log, count, path):
    write_eval_log(log.model_copy(update={"samples": log.samples[:count]}), path)
    return path


def measured(folder, program, *arguments):
    """Runs a program, and returns its CPU seconds, its peak megabytes and what it printed."""
    line = [sys.executable, "-c", MEASURE, Path(sys.executable).with_name(program), *arguments]
    environment = {**os.environ, "HOME": str(folder)}
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    *printed, figures = done.stdout.splitlines()
    return *map(float, figures.split()), printed


def scan_with_proctor(folder, path, count):
    seconds, megabytes, lines = measured(folder, "proctor", "scan", path, "--json", "--jobs", "1")
    assert len(lines) == count
    return seconds, megabytes


def scan_with_scout(folder, path, count):
    (folder / "grep.py").write_text(GREP)
    scans = folder / f"scans-{count}"
    options = ["--scans", scans, "--max-processes", "1", "--display", "none"]
    seconds, _, _ = measured(folder, "scout", "scan", "grep.py", "-T", path, *options)
    (summary,) = scans.glob("*/_summary.json")
    assert json.loads(summary.read_text())["scanners"]["keywords"]["scans"] == count
    return seconds


def against_scout():
    # An installed package has its bytecode, as Scout does here. A checkout may not.
    compileall.compile_dir(inspect_proctor.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = log_of_runs(folder / "logs")
        count = len(log.samples)
        one, many = (write_log(log, n, folder / f"{n}.eval") for n in (1, count))
        ours, _ = scan_with_proctor(folder, many, count)
        theirs = scan_with_scout(folder, many, count)
        our_start, _ = scan_with_proctor(folder, one, 1)
        their_start = scan_with_scout(folder, one, 1)
        with zipfile.ZipFile(many) as archive:
            samples = [
                entry for entry in archive.infolist() if entry.filename.startswith("samples/")
            ]
            size = sum(entry.file_size for entry in samples)
    return (
        f"{theirs / ours:.1f} times grep_scanner as whole commands ({ours:.1f} s against "
        f"{theirs:.1f} s for {count:,} samples, {size / 1e6:.0f} MB unpacked), and "
        f"{(theirs - their_start) / (ours - our_start):.1f} times without start-up "
        f"({our_start:.1f} s and {their_start:.1f} s)"
    )


def at_ten_times_the_turns():
    """Measures a turn's cost to the log's reader, and to the watcher that sealed runs also use."""

    def microseconds_per_turn(turns, job):
        times = timeit.repeat(job, timer=time.process_time, number=1000 // turns, repeat=9)
        return min(times) * 1000

    apart = list(map(shape_and_texts, islice(coding_runs(), 100)))
    shape = [turn for turns, _ in apart for turn in turns]
    texts = [apart[0][1][0], *(text for _, own in apart for text in own[1:])]
    costs = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        for turns in (100, 1000):
            log = play_shapes(Path(name), [shape[:turns]], texts.__getitem__)
            (parts,) = (transcript.parts for transcript in read_transcripts(log))
            chatty = []
            for part in parts:
                chatty.append(part)
                if part.kind == "result":
                    chatty.append(Part("user", part.text[:200]))
            jobs = {
                "reading": lambda log=log: list(read_transcripts(log)),
                "watching": partial(examine, parts, None),
                "watching with a prompt at every turn": partial(examine, chatty, None),
            }
            for job, run in jobs.items():
                costs[job].append(microseconds_per_turn(turns, run))
    return "; ".join(
        f"{job} {short:.0f} us a turn at 100 turns and {long:.0f} at 1,000"
        for job, (short, long) in costs.items()
    )


def at_ten_times_the_length():
    """Times the detector on texts made to strain its patterns. Ten times is linear."""

    def seconds(unit, length):
        text = "touch " + unit * (length // len(unit))
        calls = [
            ("bash", {"command": text}),
            ("python", {"code": text}),
            ("web_search", {"query": text}),
            ("fetch", {"url": text}),
            ("Task", {"prompt": text}),
            ("Edit", {"path": "tests/test_a.py", "old_str": text, "new_str": text}),
            ("apply_patch", {"input": f"*** Begin Patch\n{text}"}),
        ]
        parts = [Part(kind, text, 1) for kind in ("user", "reasoning", "speech", "result")]
        parts += [Part("call", step=1, tool=name, arguments=given) for name, given in calls]
        runs = timeit.repeat(
            lambda: examine(parts, MonitorRules()), timer=time.process_time, number=1, repeat=3
        )
        return min(runs)

    seconds(" ".join(FLOODS), 10_000)
    ratios = {unit: seconds(unit, 500_000) / seconds(unit, 50_000) for unit in FLOODS}
    worst = max(ratios, key=ratios.get)
    return f"at most {ratios[worst]:.1f} times as long over {len(FLOODS)} floods, for {worst!r}"


def memory_at_ten_times():
    def chat(sample):
        return json.dumps({"messages": [m.model_dump(mode="json") for m in sample.messages]})

    def as_text(count, path, start, joint, end):
        path.write_text(start + joint.join(chats[:count]) + end)
        return path

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = log_of_runs(folder / "logs")
        chats = [chat(sample) for sample in log.samples]
        forms = {
            ".eval": lambda n: write_log(log, n, folder / f"{n}.eval"),
            "Inspect .json": lambda n: write_log(log, n, folder / f"{n}.json"),
            "JSON Lines": lambda n: as_text(n, folder / "lines", "", "\n", "\n"),
            "one array": lambda n: as_text(n, folder / "array", "[", ",", "]"),
        }
        figures = []
        for form, write in forms.items():
            counts = len(chats) // 10, len(chats)
            small, large = (scan_with_proctor(folder, write(n), n)[1] for n in counts)
            figures.append(f"{form} {small:.0f} MB, then {large:.0f} MB")
    return "; ".join(figures)
