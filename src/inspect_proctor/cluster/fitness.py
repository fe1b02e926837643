"""What a worker must show before it may ask for a trial."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample

from inspect_proctor.cluster.messages import Share
from inspect_proctor.cluster.mirror import Mirror
from inspect_proctor.errors import MachineError, describe
from inspect_proctor.policy.keys import Policy
from inspect_proctor.runner import fingerprints, planning
from inspect_proctor.sandbox import diagnosis, machine
from inspect_proctor.sealing import backends, fit

_DOCKER_SECONDS = 60


def check_machine(task: Task, policy: Policy, folder: Path, mirror: Mirror) -> None:
    """Tries what the task needs, as `proctor doctor` does. `task` is not sealed."""
    fit.check_sandboxes(task, policy, folder)
    specs = [backends.located(spec, folder) for spec in backends.own_specs(task)]
    wrapped = [spec for spec in specs if backends.backend_for(spec, policy.sandbox) == "task"]
    if policy.sandbox.backend == "auto" and any(
        x.type == "docker" and not x.config for x in wrapped
    ):
        machine.require()  # Other workers give this task a namespace sandbox.
    needs = {_try_docker for spec in wrapped if spec.type == "docker"}
    if len(wrapped) < len(specs):
        needs.add(_try_namespaces)
    for attempt in needs:
        with mirror.turn(attempt.__name__) as passed:
            if not passed.exists():
                attempt()
                passed.touch()


def same_samples(task: Task, share: Share, folder: Path) -> list[Sample]:
    """The share's, under the driver's ids, however the task has shuffled them."""
    by_id = dict(zip(planning.ids_of(task), task.dataset, strict=True))
    by_mark: dict[str, Sample] = {}
    samples = []
    for id, mark in share.marks.items():
        sample = by_id.get(id)
        if sample is None or fingerprints.of_content(sample, folder) != mark:
            by_mark = by_mark or {fingerprints.of_content(x, folder): x for x in task.dataset}
            if (sample := by_mark.get(mark)) is None:
                raise MachineError(
                    f'Its sample "{id}" differs from the driver\'s. A task must make the same '
                    "samples each time, from files that it names relative to its own."
                )
        samples.append(sample.model_copy(update={"id": id}))
    return samples


def _try_namespaces() -> None:
    with ThreadPoolExecutor(1) as thread:  # It has an event loop of its own.
        checks = thread.submit(diagnosis.diagnose).result()
    if failed := next((check for check in checks if check.status == "fail"), None):
        raise MachineError(f"{failed.check}: {failed.evidence}. Run `proctor doctor` there.")


def _try_docker() -> None:
    try:
        subprocess.run(["docker", "info"], capture_output=True, check=True, timeout=_DOCKER_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        raise MachineError(
            f"The task needs Docker, and no engine answers: {describe(error)}"
        ) from error
