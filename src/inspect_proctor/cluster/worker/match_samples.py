"""Finds, in the dataset that a worker has loaded itself, the samples that the driver means.

A task may shuffle its samples, so an id alone proves nothing. Samples are matched by their content.
"""

from functools import cached_property
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageBase, ContentText

from inspect_proctor.cluster.protocol import Share
from inspect_proctor.cluster.worker.local_files import LocalFiles
from inspect_proctor.errors import MachineError
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.runner import manifest
from inspect_proctor.runner.fingerprint import hashing


class SampleMatcher:
    """Gives a sealed task's samples the driver's ids, however the task has shuffled them."""

    def __init__(self, task: Task, task_folder: Path, files: LocalFiles) -> None:
        self._task_folder = task_folder
        self._local_root = str(files.local_path(Path("/")))
        self._by_id = dict(zip(manifest.ids_of(task), task.dataset, strict=True))

    def for_share(self, share: Share) -> list[Sample]:
        """Returns a share's samples. Raises if this worker has loaded any of them differently."""
        fingerprints = share.sample_fingerprints
        return [self._match(sample_id, fingerprints[sample_id]) for sample_id in fingerprints]

    def _fingerprint(self, sample: Sample) -> str:
        return hashing.of_content(sample, self._task_folder)

    @cached_property
    def _by_fingerprint(self) -> dict[str, Sample]:
        return {self._fingerprint(sample): sample for sample in self._by_id.values()}

    def _match(self, sample_id: SampleId, fingerprint: str) -> Sample:
        sample = self._by_id.get(sample_id)
        if sample is None or self._fingerprint(sample) != fingerprint:
            sample = self._by_fingerprint.get(fingerprint)
        if sample is None:
            raise MachineError(
                f'Its sample "{sample_id}" differs from the driver\'s. A task must make the same '
                "samples each time, from files that it names relative to its own."
            )
        update = {
            "id": sample_id,
            "input": self._with_driver_paths(sample.input),
            "target": self._with_driver_paths(sample.target),
            "choices": self._with_driver_paths(sample.choices),
        }
        return sample.model_copy(update=update)

    def _with_driver_paths(self, value: object) -> object:
        """Turns this node's paths in text back into the driver's, where a sandbox shows a mount.

        An image's path is left alone, since the image is loaded on this node.
        """
        if isinstance(value, str):
            return value.replace(self._local_root, "")
        if isinstance(value, list):
            return [self._with_driver_paths(item) for item in value]
        if isinstance(value, ContentText):
            return value.model_copy(update={"text": self._with_driver_paths(value.text)})
        if isinstance(value, ChatMessageBase):
            return value.model_copy(update={"content": self._with_driver_paths(value.content)})
        return value
