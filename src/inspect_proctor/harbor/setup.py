"""What happens in a Harbor task's sandbox before its agent begins."""

import math
import posixpath
import re
import time
from collections.abc import Iterator, Mapping

import anyio
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import SandboxUserUnsupportedError, background, sandbox

from inspect_proctor.errors import InputError
from inspect_proctor.harbor import compose_file
from inspect_proctor.harbor.folders import HarborTask, files_in, written_by
from inspect_proctor.harbor.task_toml import Healthcheck
from inspect_proctor.harbor.upload import as_root, upload
from inspect_proctor.leaks.run_gold import handouts_in
from inspect_proctor.sealing.active_trial import Trial, current_trial
from inspect_proctor.sealing.sample_rules import SampleRules
from inspect_proctor.sealing.trial_state import Phase

_PREPARE = """mkdir -p /logs/agent /logs/artifacts && chmod 777 /logs/agent /logs/artifacts || exit
for path; do
    case $path in /*) set -- "$path" ;; *) set -- . -xdev -name "$path" ;; esac
    find "$@" -type f -size -1024k -exec sh -c 'cat "$0"; printf "\\0"' {} ';'
done 2> /dev/null | head -c 4000000"""
_TARGET = re.compile(r"(?:>|\btee) *[\"']?([\w./-]+)")
_MOST_STARTERS = 20


def set_up(folders: Mapping[str, HarborTask]) -> Solver:
    @solver(name="environment")
    def made() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            await _start(folders[str(state.sample_id)])
            return state

        return solve

    return made()


async def _start(folder: HarborTask) -> None:
    settings, trial = folder.settings, current_trial.get()
    starters: list[str] = []

    def handouts() -> Iterator[str]:
        yield from starters
        yield from handouts_in(folder.path / "environment")

    if trial:
        hosts = settings.hosts(settings.agent), settings.hosts(settings.verifier)
        trial.terms = SampleRules(*hosts, settings.agent.user, handouts, settings.agent.timeout_sec)
        with trial.guarding("check of the task's users"):
            await _check_users(folder)
        trial.state.enforce_stop()
    if compose_file.is_uploaded(folder):
        await upload(folder.path / "environment", ".")
    done = await as_root(_PREPARE, *_rewritten(folder))
    if not done.success:
        raise OSError(f"cannot make /logs in the sandbox: {done.stderr.strip()[-200:]}")
    starters += done.stdout.split("\0")
    if settings.environment.healthcheck:
        await _until_healthy(settings.environment.healthcheck)
    if trial and settings.agent.timeout_sec:
        background(_keep_time, trial, settings.agent.timeout_sec)


def _rewritten(folder: HarborTask) -> list[str]:
    """The files that the solution replaces. Their first form is much like it, and is no leak."""
    lines = (line for text in folder.gold for line, _ in written_by(text))
    paths = [path for line in lines for path in _TARGET.findall(line)]
    paths += [name for name, _ in files_in(folder.path / "solution") if name != "solve.sh"]
    named = (path if path.startswith("/") else posixpath.basename(path) for path in paths)
    return list(dict.fromkeys(filter(None, named)))[:_MOST_STARTERS]


async def _check_users(folder: HarborTask) -> None:
    for key in ("agent", "verifier"):
        if (user := getattr(folder.settings, key).user) is not None:
            try:
                works = (await sandbox().exec(["true"], user=user)).success
            except SandboxUserUnsupportedError:
                works = False
            if not works:
                raise InputError(
                    f'{folder.path / "task.toml"}: {key}.user is "{user}", and the sandbox cannot '
                    "act as that user."
                )


async def _until_healthy(check: Healthcheck) -> None:
    grace, failures = time.monotonic() + check.start_period_sec, 0
    while True:
        is_early = time.monotonic() < grace
        try:
            command = ["sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$0"', check.command]
            timeout = math.ceil(check.timeout_sec)
            if (await sandbox().exec(command, timeout=timeout, timeout_retry=False)).success:
                return
        except TimeoutError:
            pass
        failures += not is_early
        if failures >= max(check.retries, 1):
            raise OSError(f"environment.healthcheck failed {failures} times: {check.command}")
        await anyio.sleep(check.start_interval_sec if is_early else check.interval_sec)


async def _keep_time(trial: Trial, seconds: float) -> None:
    """By the trial's own clock, which starts with the agent."""
    while (left := seconds - trial.budget.meter.spend.seconds) > 0 or trial.phase is Phase.SETUP:
        await anyio.sleep(max(left, 0.05))
    if trial.state.is_agent_at_work() and trial.terms.seconds:
        trial.stop(f"time limit (agent.timeout_sec = {seconds:g})")
        trial.state.halt()
