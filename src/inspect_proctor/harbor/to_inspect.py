"""A Harbor task, or a folder of them, as one Inspect task with a sample for each."""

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
from inspect_proctor.harbor.task_policy import GOLD
from inspect_proctor.harbor.upload import upload
from inspect_proctor.sealing import private_files

_COMMAND_SECONDS = 600
# Its output goes to a file, since a server that it starts would hold a pipe open.
_SOLVE = """
"$(command -v bash || echo sh)" -c /solution/solve.sh < /dev/null > /logs/agent/oracle.txt 2>&1
status=$?
masked < /logs/agent/oracle.txt | tail -c 2000 >&2
exit $status
"""


def read(root: Path, args: Mapping[str, object]) -> list[HarborTask]:
    """`args` are the command's task arguments."""
    if unknown := sorted(set(args) - {"exclude"}):
        raise InputError(f'-T {unknown[0]}: a Harbor task takes only "exclude".')
    given = args.get("exclude") or []
    listed = given if isinstance(given, list | tuple) else str(given).split(",")
    return folders.read_all(root, [str(each).strip() for each in listed])


def task_of(root: Path, found: list[HarborTask]) -> Task:
    by_id = {folder.id: folder for folder in found}
    private_files.conceal(*(x.path / part for x in found for part in ("solution", "tests")))
    tools = [bash(timeout=_COMMAND_SECONDS), python(timeout=_COMMAND_SECONDS)]
    return Task(
        name=root.name,
        dataset=MemoryDataset(list(map(_sample, found)), root.name),
        setup=setup.set_up(by_id),
        solver=react(tools=tools, on_continue=_is_at_work),
        scorer=verifier.reward(by_id),
    )


async def solve(folder: HarborTask) -> ExecResult[str]:
    """Run the task's own solution, as its agent."""
    settings = folder.settings
    await upload(folder.path / "solution", "/solution")
    preamble = variables.shell_preamble(
        {"DEBIAN_FRONTEND": "noninteractive", **settings.solution.env}, f"{folder.id}, solution.env"
    )
    return await sandbox().exec(
        ["sh", "-s"],
        (preamble + _SOLVE).encode(),
        timeout=math.ceil(settings.agent.timeout_sec or 3600),
        timeout_retry=False,
    )


def _sample(folder: HarborTask) -> Sample:
    variables.resolved(folder.settings.verifier.env, f"{folder.path / 'task.toml'}, verifier.env")
    metadata = json.loads(json.dumps(folder.settings.metadata, default=str))
    return Sample(
        folder.instruction,
        id=folder.id,
        sandbox=SandboxEnvironmentSpec("docker", str(compose_file.compose_file(folder))),
        metadata={**metadata, GOLD: list(folder.gold), "digest": folder.digest},
    )


async def _is_at_work(state: AgentState) -> bool:
    """As with Harbor's agents, a reply that calls nothing ends the work."""
    return bool(state.output.message.tool_calls)
