"""Builds one Inspect task from a Harbor task, or from a folder of them, with a sample for each.

Stored runs fingerprint these samples, so a change to one keeps such a run from resuming.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path

from inspect_ai import Task
from inspect_ai.agent import AgentState, react
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.tool import bash, python
from inspect_ai.util import ExecResult, SandboxEnvironmentSpec, sandbox

from inspect_proctor.errors import InputError
from inspect_proctor.harbor import compose_file, folders, setup, variables, verifier
from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.harbor.task_policy import GOLD_METADATA_KEY
from inspect_proctor.harbor.upload import upload
from inspect_proctor.sealing import private_files

_COMMAND_TIMEOUT_SECONDS = 600
_DEFAULT_SOLUTION_TIMEOUT_SECONDS = 3600
# The solution's output goes to a file, since a server that it starts would hold a pipe open.
_RUN_SOLUTION = """
"$(command -v bash || echo sh)" -c /solution/solve.sh < /dev/null > /logs/agent/oracle.txt 2>&1
status=$?
masked < /logs/agent/oracle.txt | tail -c 2000 >&2
exit $status
"""


def read_tasks(root: Path, args: Mapping[str, object]) -> list[HarborTask]:
    """Reads the tasks under `root`. `args` are the command's `-T` arguments."""
    unknown = sorted(set(args) - {"exclude"})
    if unknown:
        raise InputError(f'-T {unknown[0]}: a Harbor task takes only "exclude".')
    exclude = args.get("exclude") or []
    patterns = exclude if isinstance(exclude, list | tuple) else str(exclude).split(",")
    return folders.read_all(root, [str(pattern).strip() for pattern in patterns])


def task_of(root: Path, found: list[HarborTask]) -> Task:
    """Returns the Inspect task for these folders, and hides their solutions and tests."""
    by_id = {folder.id: folder for folder in found}
    for folder in found:
        private_files.conceal(folder.path / "solution", folder.path / "tests")
    tools = [bash(timeout=_COMMAND_TIMEOUT_SECONDS), python(timeout=_COMMAND_TIMEOUT_SECONDS)]
    return Task(
        name=root.name,
        dataset=MemoryDataset(list(map(_sample, found)), root.name),
        setup=setup.set_up(by_id),
        solver=react(tools=tools, on_continue=_is_at_work),
        scorer=verifier.reward(by_id),
    )


async def solve(folder: HarborTask) -> ExecResult[str]:
    """Runs the task's own solution in the current sandbox, as its agent."""
    settings = folder.settings
    await upload(folder.path / "solution", "/solution")
    preamble = variables.shell_preamble(
        {"DEBIAN_FRONTEND": "noninteractive", **settings.solution.env}, f"{folder.id}, solution.env"
    )
    return await sandbox().exec(
        ["sh", "-s"],
        (preamble + _RUN_SOLUTION).encode(),
        timeout=math.ceil(settings.agent.timeout_sec or _DEFAULT_SOLUTION_TIMEOUT_SECONDS),
        timeout_retry=False,
    )


def _sample(folder: HarborTask) -> Sample:
    # A variable that the host lacks is refused now, and not at the first grading.
    variables.resolved(folder.settings.verifier.env, f"{folder.path / 'task.toml'}, verifier.env")
    # TOML has dates and times, which JSON lacks.
    metadata = json.loads(json.dumps(folder.settings.metadata, default=str))
    return Sample(
        folder.instruction,
        id=folder.id,
        sandbox=SandboxEnvironmentSpec("docker", str(compose_file.compose_file(folder))),
        metadata={**metadata, GOLD_METADATA_KEY: list(folder.gold), "digest": folder.digest},
    )


async def _is_at_work(state: AgentState) -> bool:
    """Returns whether to go on. As under Harbor, a reply that calls no tool ends the work."""
    return bool(state.output.message.tool_calls)
