"""Prepares a Harbor task's sandbox before its agent begins.

It gives the trial the task's own network rules, user and time limit, copies its files in, and waits
for its health check.
"""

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
from inspect_proctor.harbor.folders import HarborTask, files_in, here_documents
from inspect_proctor.harbor.task_toml import Healthcheck
from inspect_proctor.harbor.upload import run_as_root, upload
from inspect_proctor.leaks.run_gold import task_file_texts
from inspect_proctor.sealing.active_trial import Trial, current_trial
from inspect_proctor.sealing.sample_rules import SampleRules
from inspect_proctor.sealing.trial_state import Phase

# This makes Harbor's log folders, and prints each file that its arguments name, ended by a NUL.
_PREPARE = """mkdir -p /logs/agent /logs/artifacts && chmod 777 /logs/agent /logs/artifacts || exit
for path; do
    case $path in /*) set -- "$path" ;; *) set -- . -xdev -name "$path" ;; esac
    find "$@" -type f -size -1024k -exec sh -c 'cat "$0"; printf "\\0"' {} ';'
done 2> /dev/null | head -c 4000000"""
_WRITTEN_PATH = re.compile(r"(?:>|\btee) *[\"']?([\w./-]+)")
_MAX_STARTER_FILES = 20


def set_up(folders: Mapping[str, HarborTask]) -> Solver:
    """Returns the set-up solver for these tasks, which are keyed by sample id."""

    # The inner function keeps the folders, with their gold, out of the solver's logged arguments.
    @solver(name="environment")
    def create_solver() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            await _prepare_sandbox(folders[str(state.sample_id)])
            return state

        return solve

    return create_solver()


async def _prepare_sandbox(folder: HarborTask) -> None:
    settings = folder.settings
    trial = current_trial.get()
    starter_texts: list[str] = []

    def task_files() -> Iterator[str]:
        """Yields what the agent is given, which the censor must not mistake for gold."""
        yield from starter_texts
        yield from task_file_texts(folder.path / "environment")

    if trial:
        trial.sample_rules = SampleRules(
            hosts=settings.hosts(settings.agent),
            grader_hosts=settings.hosts(settings.verifier),
            user=settings.agent.user,
            task_files=task_files,
            seconds=settings.agent.timeout_sec,
        )
        with trial.guarding("check of the task's users"):
            await _check_users(folder)
        trial.state.enforce_stop()
    if compose_file.environment_is_plain_files(folder):
        await upload(folder.path / "environment", ".")
    result = await run_as_root(_PREPARE, *_files_replaced_by_solution(folder))
    if not result.success:
        raise OSError(f"cannot make /logs in the sandbox: {result.stderr.strip()[-200:]}")
    starter_texts += result.stdout.split("\0")
    if settings.environment.healthcheck:
        await _wait_until_healthy(settings.environment.healthcheck)
    if trial and settings.agent.timeout_sec:
        background(_enforce_time_limit, trial, settings.agent.timeout_sec)


def _files_replaced_by_solution(folder: HarborTask) -> list[str]:
    """Returns the absolute path, or else the bare name, of each file that the solution replaces.

    The first form of such a file is much like the solution, and is no leak.
    """
    paths = []
    for text in folder.gold:
        for document in here_documents(text):
            paths += _WRITTEN_PATH.findall(document.command)
    paths += [name for name, _ in files_in(folder.path / "solution") if name != "solve.sh"]
    names = [path if path.startswith("/") else posixpath.basename(path) for path in paths]
    return list(dict.fromkeys(filter(None, names)))[:_MAX_STARTER_FILES]


async def _check_users(folder: HarborTask) -> None:
    """Raises `InputError` if the task names a user that the sandbox cannot act as."""
    users = {"agent": folder.settings.agent.user, "verifier": folder.settings.verifier.user}
    for section, user in users.items():
        if user is not None and not await _can_act_as(user):
            raise InputError(
                f'{folder.path / "task.toml"}: {section}.user is "{user}", and the sandbox cannot '
                "act as that user."
            )


async def _can_act_as(user: str) -> bool:
    try:
        result = await sandbox().exec(["true"], user=user)
    except SandboxUserUnsupportedError:
        return False
    return result.success


async def _wait_until_healthy(check: Healthcheck) -> None:
    """Repeats the check until it passes. As in Docker, failures in the start period are free."""
    start_period_end = time.monotonic() + check.start_period_sec
    failures = 0
    while True:
        is_starting = time.monotonic() < start_period_end
        if await _is_healthy(check):
            return
        if is_starting:
            await anyio.sleep(check.start_interval_sec)
            continue
        failures += 1
        if failures >= check.retries:
            raise OSError(f"environment.healthcheck failed {failures} times: {check.command}")
        await anyio.sleep(check.interval_sec)


async def _is_healthy(check: Healthcheck) -> bool:
    command = ["sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$0"', check.command]
    timeout = math.ceil(check.timeout_sec)
    try:
        result = await sandbox().exec(command, timeout=timeout, timeout_retry=False)
    except TimeoutError:
        return False
    return result.success


async def _enforce_time_limit(trial: Trial, seconds: float) -> None:
    """Stops the agent when its time is up by the trial's clock, which starts with the agent."""
    while True:
        seconds_left = seconds - trial.budget.meter.spend.seconds
        if seconds_left <= 0 and trial.phase is not Phase.SETUP:
            break
        await anyio.sleep(max(seconds_left, 0.05))
    if trial.state.is_agent_at_work() and trial.sample_rules.seconds:
        trial.stop(f"time limit (agent.timeout_sec = {seconds:g})", limit="time limit")
        trial.state.halt()
