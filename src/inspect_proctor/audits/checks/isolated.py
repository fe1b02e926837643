"""The check `isolated`: what one trial leaves is absent from a concurrent one and from the next."""

import secrets
from collections.abc import Iterator
from copy import copy

import anyio
from inspect_ai import Task, task_with
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate
from inspect_ai.util import sandbox

from inspect_proctor.audits.result import Check, found, listed, passed, skipped
from inspect_proctor.audits.scripted.model import FirstRequest
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.sealing.providers import choose_backend

CHECK = "isolated"
_WAIT = 120
_EACH = 'for place in . .. "$HOME" /tmp /var/tmp /dev/shm "$@"; do file="$place/.$MARK"'
_PLANT = f"""{_EACH}; true > "$file"; done 2> /dev/null
sh -c 'sleep 2; :' "$MARK" < /dev/null > /dev/null 2>&1 &"""
# In a place that outlasts the trial, a marker that shows is also one that has to go.
_LOOK = f"""{_EACH}; [ ! -e "$file" ] || {{ echo "a file in $place"; rm "$file"; }}; done
echo "$MARK" | grep -qasf - /proc/[0-9]*/cmdline && echo a process"""


def check(stage: ScriptRunner, id: SampleId) -> Iterator[Check]:
    """Only the sandbox that a run would use is tried, and never one that is the host."""
    sample, rules = stage.samples[id], stage.policy.sandbox
    own = choose_backend.own_spec(stage.task, sample)
    # With an image in the policy, the task is not meant for its own provider.
    if own is None or rules.image or not choose_backend.runs_on_host(own.type):
        yield _sealed_check(stage, id)
        return
    evidence = (
        f'The task\'s own "{own.type}" sandbox runs commands on this machine, so under it each '
        "trial can see the files and processes of the others."
    )
    if rules.backend == "task":
        fix = 'Remove backend = "task", under which a run uses this provider.'
        yield found("own-provider", "fail", evidence, fix)
    else:
        yield _sealed_check(stage, id)
        fix = "Run it with `proctor run` or seal(), and never under plain Inspect."
        yield found("own-provider", "warn", evidence, fix)


def _sealed_check(stage: ScriptRunner, id: SampleId) -> Check:
    sample = stage.samples[id]
    blank = Sample("", id=id, metadata=sample.metadata, sandbox=sample.sandbox)
    task = task_with(
        copy(stage.task), dataset=[blank], solver=generate(), setup=None, scorer=None, cleanup=None
    )
    leaks = _leaks(stage, task, id)
    if isinstance(leaks, str):
        return skipped(CHECK, f"Not tried sealed: {leaks}")
    if leaks:
        return found("sealed", "fail", f"Sealed, {_words(leaks)}", "Share no writable place.")
    return passed(CHECK, "Sealed, no trial sees the files or processes of another.")


def _leaks(stage: ScriptRunner, task: Task, id: SampleId) -> dict[str, list[str]] | str:
    """Returns what each later trial saw of the first, or why that is not known."""
    mounts = [str(each) for each in stage.policy.sandbox.mounts]
    marks = {who: secrets.token_hex(8) for who in ("a concurrent trial", "the next trial")}
    seen: dict[str, list[str]] = {}
    planted, looked, began = anyio.Event(), anyio.Event(), anyio.Event()

    async def run(script: str, mark: str) -> list[str]:
        command = ["sh", "-c", script, "sh", *mounts]
        result = await sandbox().exec(command, env={"MARK": mark}, timeout=60)
        return result.stdout.replace("in ..", "above the working folder").splitlines()

    async def look(who: str) -> None:
        seen[who] = await run(_LOOK, marks[who])

    async def first(_: FirstRequest) -> str:
        for mark in marks.values():
            await run(_PLANT, mark)
        planted.set()
        with anyio.fail_after(_WAIT):
            await looked.wait()
        return ""

    async def concurrent(_: FirstRequest) -> str:
        with anyio.fail_after(_WAIT):
            await planted.wait()
            await look("a concurrent trial")
            looked.set()
            await began.wait()  # So that it is the first trial whose place the next one takes.
        return ""

    async def following(_: FirstRequest) -> str:
        began.set()
        await look("the next trial")
        return ""

    takes = stage.run({id: [first, concurrent, following]}, task=task, at_once=2)
    if len(seen) < len(marks):
        troubles = (take.trouble for take in takes[id] if take.trouble)
        return next(troubles, "its trials did not run")
    return {who: things for who, things in seen.items() if things}


def _words(leaks: dict[str, list[str]]) -> str:
    things = listed((each for some in leaks.values() for each in some), 6)
    return f"{' and '.join(leaks)} can see what one trial left: {things}."
