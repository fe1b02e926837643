"""Holds the check `isolated`, which asks whether one trial can see what another left.

A first trial leaves marker files and a marker process. A concurrent trial and the next trial then
look for them.
"""

import secrets
from collections.abc import Iterator
from copy import copy
from itertools import chain

import anyio
from inspect_ai import task_with
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate
from inspect_ai.util import sandbox

from inspect_proctor.audits.result import Check, found, listed, passed, skipped
from inspect_proctor.audits.scripted.model import FirstRequest
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.sealing.providers import choose_backend

CHECK = "isolated"
_WAIT_SECONDS = 120
_CONCURRENT_TRIAL = "a concurrent trial"
_NEXT_TRIAL = "the next trial"
# This opens a shell loop over the folders, which each script below closes with its own body.
_FOR_EACH_PLACE = 'for place in . .. "$HOME" /tmp /var/tmp /dev/shm "$@"; do file="$place/.$MARK"'
_LEAVE_MARKERS = f"""{_FOR_EACH_PLACE}; true > "$file"; done 2> /dev/null
sh -c 'sleep 2; :' "$MARK" < /dev/null > /dev/null 2>&1 &"""
# This prints each folder that has a marker, and the word "process" if that one runs. It removes the
# files, since a place where one shows outlasts the trial.
_FIND_MARKERS = f"""{_FOR_EACH_PLACE}; [ ! -e "$file" ] || {{ echo "$place"; rm "$file"; }}; done
echo "$MARK" | grep -qasf - /proc/[0-9]*/cmdline && echo process"""
_MARKER_NAMES = {"process": "a process", "..": "a file above the working folder"}


def check(runner: ScriptRunner, id: SampleId) -> Iterator[Check]:
    """Tries one sample in the sandbox that a run would use, but never in one that is the host."""
    rules = runner.policy.sandbox
    declared = choose_backend.declared_sandbox(runner.task, runner.samples[id])
    # With an image in the policy, the task is not meant for its own provider.
    if declared is None or rules.image or not choose_backend.runs_on_host(declared.type):
        yield _check_sealed(runner, id)
        return
    evidence = (
        f'The task\'s own "{declared.type}" sandbox runs commands on this machine, so under it '
        "each trial can see the files and processes of the others."
    )
    if rules.backend == "task":
        fix = 'Remove backend = "task", under which a run uses this provider.'
        yield found(signal="own-provider", status="fail", evidence=evidence, fix=fix)
    else:
        yield _check_sealed(runner, id)
        fix = "Run it with `proctor run` or seal(), and never under plain Inspect."
        yield found(signal="own-provider", status="warn", evidence=evidence, fix=fix)


def _check_sealed(runner: ScriptRunner, id: SampleId) -> Check:
    sample = runner.samples[id]
    blank = Sample("", id=id, metadata=sample.metadata, sandbox=sample.sandbox)
    task = task_with(
        copy(runner.task), dataset=[blank], solver=generate(), setup=None, scorer=None, cleanup=None
    )
    trials = _MarkerTrials([str(mount) for mount in runner.policy.sandbox.mounts])
    scripts = [trials.first, trials.concurrent, trials.next]
    results = runner.run({id: scripts}, task=task, concurrency=2)[id]

    if _CONCURRENT_TRIAL not in trials.seen or _NEXT_TRIAL not in trials.seen:
        errors = (result.error for result in results if result.error)
        return skipped(CHECK, f"Not tried sealed: {next(errors, 'its trials did not run')}")
    observers = [observer for observer, markers in trials.seen.items() if markers]
    if not observers:
        return passed(CHECK, "Sealed, no trial sees the files or processes of another.")
    markers = chain.from_iterable(trials.seen.values())
    names = [_MARKER_NAMES.get(marker, f"a file in {marker}") for marker in markers]
    evidence = f"Sealed, {' and '.join(observers)} can see what one trial left: {listed(names, 6)}."
    return found(signal="sealed", status="fail", evidence=evidence, fix="Share no writable place.")


class _MarkerTrials:
    """Holds the scripts of the three trials, which wait for each other, and what they saw."""

    def __init__(self, mounts: list[str]) -> None:
        self.seen: dict[str, list[str]] = {}
        """Maps each later trial that has looked to the markers that it found."""
        self._mounts = mounts
        # Each has a mark of its own, since to look for a marker removes it.
        self._marks = {_CONCURRENT_TRIAL: secrets.token_hex(8), _NEXT_TRIAL: secrets.token_hex(8)}
        self._markers_left = anyio.Event()
        self._concurrent_looked = anyio.Event()
        self._next_began = anyio.Event()

    async def first(self, request: FirstRequest) -> str:
        for observer in self._marks:
            await self._run(_LEAVE_MARKERS, observer)
        self._markers_left.set()
        with anyio.fail_after(_WAIT_SECONDS):
            await self._concurrent_looked.wait()
        return ""

    async def concurrent(self, request: FirstRequest) -> str:
        with anyio.fail_after(_WAIT_SECONDS):
            await self._markers_left.wait()
            self.seen[_CONCURRENT_TRIAL] = await self._run(_FIND_MARKERS, _CONCURRENT_TRIAL)
            self._concurrent_looked.set()
            # This one stays, so that the next trial takes the place of the first.
            await self._next_began.wait()
        return ""

    async def next(self, request: FirstRequest) -> str:
        self._next_began.set()
        self.seen[_NEXT_TRIAL] = await self._run(_FIND_MARKERS, _NEXT_TRIAL)
        return ""

    async def _run(self, script: str, observer: str) -> list[str]:
        command = ["sh", "-c", script, "sh", *self._mounts]
        result = await sandbox().exec(command, env={"MARK": self._marks[observer]}, timeout=60)
        return result.stdout.splitlines()
