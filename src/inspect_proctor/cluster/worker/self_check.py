"""What a worker must show before it may ask for a trial."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageBase, ContentText

from inspect_proctor.cluster.protocol import Share
from inspect_proctor.cluster.worker.local_files import Mirror
from inspect_proctor.errors import MachineError, describe
from inspect_proctor.policy.schema import Policy
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.runner import manifest
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.sandbox import probe_machine, requirements
from inspect_proctor.sealing import preflight
from inspect_proctor.sealing.providers import choose_backend

_DOCKER_SECONDS = 60


def check_machine(task: Task, policy: Policy, folder: Path, mirror: Mirror) -> None:
    """Tries what the task needs, as `proctor doctor` does. `task` is not sealed."""
    preflight.check_sandboxes(task, policy, folder)
    specs = [choose_backend.located(spec, folder) for spec in choose_backend.own_specs(task)]
    wrapped = [spec for spec in specs if choose_backend.backend_for(spec, policy.sandbox) == "task"]
    if policy.sandbox.backend == "auto" and any(
        x.type == "docker" and not x.config for x in wrapped
    ):
        requirements.require()  # Other workers give this task a namespace sandbox.
    needs = {_try_docker for spec in wrapped if spec.type == "docker"}
    rules = policy.sandbox
    if len(wrapped) < len(specs) or (
        not specs and (rules.workspace or rules.mounts or rules.image)
    ):
        needs.add(_try_namespaces)
    for attempt in needs:
        with mirror.turn(attempt.__name__) as passed:
            if not passed.exists():
                attempt()
                passed.touch()


class Samples:
    """A sealed task's samples under the driver's ids, however the task has shuffled them."""

    def __init__(self, task: Task, folder: Path, mirror: Mirror) -> None:
        self._root = str(mirror.of(Path("/")))
        self._by_id = dict(zip(manifest.ids_of(task), task.dataset, strict=True))
        self._mark = partial(hashing.of_content, folder=folder)

    def of(self, share: Share) -> list[Sample]:
        return [self._same(id, mark) for id, mark in share.marks.items()]

    @cached_property
    def _by_mark(self) -> dict[str, Sample]:
        return {self._mark(each): each for each in self._by_id.values()}

    def _same(self, id: SampleId, mark: str) -> Sample:
        sample = self._by_id.get(id)
        if sample is None or self._mark(sample) != mark:
            sample = self._by_mark.get(mark)
        if sample is None:
            raise MachineError(
                f'Its sample "{id}" differs from the driver\'s. A task must make the same '
                "samples each time, from files that it names relative to its own."
            )
        texts = {x: self._as_typed(getattr(sample, x)) for x in ("input", "target", "choices")}
        return sample.model_copy(update={"id": id, **texts})

    def _as_typed(self, value: object) -> object:
        """A path in a prompt means the driver's, where a mount is shown. Images are loaded here."""
        if isinstance(value, list):
            return list(map(self._as_typed, value))
        if isinstance(value, ChatMessageBase | ContentText):
            name = "text" if isinstance(value, ContentText) else "content"
            return value.model_copy(update={name: self._as_typed(getattr(value, name))})
        return value.replace(self._root, "") if isinstance(value, str) else value


def _try_namespaces() -> None:
    with ThreadPoolExecutor(1) as thread:  # It has an event loop of its own.
        checks = thread.submit(probe_machine.diagnose).result()
    if failed := next((check for check in checks if check.status == "fail"), None):
        raise MachineError(f"{failed.check}: {failed.evidence}. Run `proctor doctor` there.")


def _try_docker() -> None:
    try:
        subprocess.run(["docker", "info"], capture_output=True, check=True, timeout=_DOCKER_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        raise MachineError(
            f"The task needs Docker, and no engine answers: {describe(error)}"
        ) from error
