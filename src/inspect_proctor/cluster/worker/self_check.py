"""Checks, before a worker may claim a trial, that it has the driver's task and can run it.

Each check raises a `MachineError`, on which the driver leaves the worker's node out.
"""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inspect_ai import Task
from inspect_ai.model import get_model

from inspect_proctor.cluster.protocol import Job
from inspect_proctor.cluster.worker.local_files import LocalFiles
from inspect_proctor.errors import MachineError, describe
from inspect_proctor.policy.schema import Policy, fingerprint, with_keys
from inspect_proctor.runner.fingerprint import recipe
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.sandbox import probe_machine, requirements
from inspect_proctor.sealing import preflight
from inspect_proctor.sealing.providers import choose_backend
from inspect_proctor.sealing.seal import policy_of

_DOCKER_TIMEOUT_SECONDS = 60


def checked_policy(task: Task, sent: Policy) -> Policy:
    """Returns the policy under which to seal a task: its own if it has one, or else the driver's.

    A task that seals itself has read its policy on this node, and must have found the same files.
    """
    own = policy_of(task)
    if own is None:
        return sent
    own_mounts = [path.resolve() for path in own.sandbox.mounts]
    sent_mounts = [path.resolve() for path in sent.sandbox.mounts]
    # A mount may be a link to the node's own folder, and the queries' file is on the driver.
    may_differ = {"sandbox.mounts": own.sandbox.mounts, "leaks.queries": own.leaks.queries}
    if own_mounts != sent_mounts or fingerprint(own) != fingerprint(with_keys(sent, may_differ)):
        raise MachineError(
            "The task seals itself under another policy than on the driver. "
            "Make the paths in its policy relative."
        )
    return own


def check_same_task(job: Job, source: TaskSource, sealed: Task, policy: Policy) -> None:
    """Checks the task's package, its model and its sandbox files against the driver's."""
    if job.package_versions is not None:
        versions = recipe.code_fingerprint(source, policy)
        if versions != job.package_versions:
            raise MachineError(
                f"The task's package is at {versions}, and the driver's at {job.package_versions}."
            )
    model = str(sealed.model or get_model())
    if model != job.model:
        raise MachineError(f"Its model is {model}, and the driver's is {job.model}.")
    if len(recipe.sandbox_files(source, sealed)) != job.sandbox_file_count:
        raise MachineError("It finds other Dockerfiles or Compose files than the driver does.")


def check_machine(task: Task, policy: Policy, task_folder: Path, files: LocalFiles) -> None:
    """Tries the kinds of sandbox that an unsealed task needs, as `proctor doctor` does."""
    preflight.check_sandboxes(task, policy, task_folder)
    rules = policy.sandbox
    specs = [
        choose_backend.located(spec, task_folder)
        for spec in choose_backend.declared_sandboxes(task)
    ]
    on_task_provider = [spec for spec in specs if choose_backend.backend_for(spec, rules) == "task"]
    on_docker = [spec for spec in on_task_provider if spec.type == "docker"]

    if rules.backend == "auto" and any(not spec.config for spec in on_docker):
        requirements.require()  # Other workers give this task a namespace sandbox.
    if on_docker:
        _check_once_per_node(_check_docker, files)
    if specs:
        needs_namespaces = len(on_task_provider) < len(specs)
    else:
        needs_namespaces = bool(rules.workspace or rules.mounts or rules.image)
    if needs_namespaces:
        _check_once_per_node(_check_namespaces, files)


def _check_once_per_node(check: Callable[[], None], files: LocalFiles) -> None:
    with files.node_lock(check.__name__) as passed_marker:
        if not passed_marker.exists():
            check()
            passed_marker.touch()


def _check_namespaces() -> None:
    # The probe runs an event loop of its own, so it needs a thread of its own.
    with ThreadPoolExecutor(1) as thread:
        results = thread.submit(probe_machine.diagnose).result()
    for result in results:
        if result.status == "fail":
            raise MachineError(f"{result.check}: {result.evidence}. Run `proctor doctor` there.")


def _check_docker() -> None:
    try:
        subprocess.run(
            ["docker", "info"], capture_output=True, check=True, timeout=_DOCKER_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise MachineError(
            f"The task needs Docker, and no engine answers: {describe(error)}"
        ) from error
