"""Holds the recipe for a run's fingerprints, which says what a resumed run may not change.

It covers what the user gave, and none of Proctor's own source or defaults, so that a run outlives
an upgrade. A run is always checked by the recipe that it began with, so a released recipe never
changes. To add one, see `earlier_recipes.py`.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import ClassVar

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.util import SandboxEnvironmentSpec

from inspect_proctor.credentials import without_credentials
from inspect_proctor.policy.defaults import Values
from inspect_proctor.policy.schema import Policy, fingerprint
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.load_task import HarborSource, TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sandbox import workspace_copy
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.active_run import PROVIDER
from inspect_proctor.sealing.providers import choose_backend
from inspect_proctor.sealing.seal import unsealed


@dataclass(frozen=True)
class Recipe:
    """Computes one task's fingerprints by the newest recipe."""

    version: ClassVar[int] = 2

    source: TaskSource
    task_args: Mapping[str, object]
    policy: Policy
    """This is the user's policy at the run's defaults, without the task's own settings."""
    defaults: Values
    """These were the policy's defaults when the run began."""

    def of_run(
        self, options: RunOptions, task: Task, model: str, samples: list[str]
    ) -> dict[str, str]:
        """Returns the fingerprints of a sealed task's run, given those of its samples.

        Each name is stored, and is how a refusal names what changed.
        """
        return {
            "task": hashing.of([task.name, task.version, task.config, self.of_code()]),
            "task's sandbox file": self.of_sandbox_files(task),
            "image": _image_fingerprint(self.policy),
            "task's arguments": hashing.of(options.task_args),
            # They count in any order, since many tasks shuffle without a seed.
            "task's samples": hashing.of(sorted(samples)),
            "choice of samples or epochs": hashing.of(options.selection),
            "solver": hashing.of([solver_fingerprint(options.solver), options.solver_args]),
            "model": hashing.of([model, task.model_roles]),
            "model's settings or limits": self.of_model_settings(options.conditions),
            "policy": self.of_policy(),
            "workspace": workspace_fingerprint(self.policy, self.source),
        }

    def of_policy(self) -> str:
        return fingerprint(self.policy, self.defaults)

    def of_code(self) -> object:
        if self.source.is_built_in:
            return self.source.name
        return code_fingerprint(self.source, self.policy)

    def of_sample(self, sample: Sample) -> str:
        if isinstance(self.source, HarborSource):
            # The digest covers the task's files. Proctor derives the rest of the sample from them.
            return hashing.of([sample.id, sample.input, (sample.metadata or {})["digest"]])
        return hashing.of_sample(sealed_under(sample, ""))

    def of_sandbox_files(self, task: Task) -> str:
        if isinstance(self.source, HarborSource):
            return ""  # Proctor writes its Compose files, from what the samples' digests cover.
        return hashing.of_files(sandbox_files(self.source, task))

    def of_model_settings(self, settings: Mapping[str, object]) -> str:
        """Leaves out credentials, since a new API key or password does not make it another run."""
        kept = without_credentials(settings)
        return hashing.of({name: value for name, value in kept.items() if value != {}})


def sealed_under(sample: Sample, policy_fingerprint: str) -> Sample:
    """Replaces the policy's fingerprint, which `seal` puts in front of a sample's own sandbox."""
    if sample.sandbox is None or sample.sandbox.type != PROVIDER:
        return sample
    sandbox_key = str(sample.sandbox.config).partition(":")[2]
    sandbox = SandboxEnvironmentSpec(PROVIDER, f"{policy_fingerprint}:{sandbox_key}")
    return sample.model_copy(update={"sandbox": sandbox})


def code_fingerprint(source: TaskSource, policy: Policy) -> object:
    """Returns the fingerprint of the task's file and modules, or else its package's version."""
    if source.file is None:
        if "/" not in source.name:
            return []
        package = source.name.partition("/")[0]
        return [version(name) for name in packages_distributions().get(package, [])]
    visible = [path for path in (policy.sandbox.workspace, *policy.sandbox.mounts) if path]
    return hashing.of_files(private_files.local_modules(source.file, visible))


def _image_fingerprint(policy: Policy) -> str:
    """Returns the size and time of an image's archive, which is too large to hash."""
    image = policy.sandbox.image
    if not image or not image.is_file():
        return ""
    status = image.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def sandbox_files(source: TaskSource, sealed: Task) -> set[Path]:
    """Returns the Compose files and Dockerfiles that the task's samples declare."""
    specs = choose_backend.declared_sandboxes(unsealed(sealed))
    configs = (choose_backend.located(spec, source.folder).config for spec in specs)
    return {
        Path(config) for config in configs if isinstance(config, str) and os.path.isfile(config)
    }


def solver_fingerprint(spec: str | None) -> object:
    """Returns what identifies a `--solver`: its file's fingerprint and its name, or else `spec`."""
    path, _, name = (spec or "").partition("@")
    if Path(path).is_file():
        return [hashing.of_files([Path(path)]), name]
    return spec


def workspace_fingerprint(policy: Policy, source: TaskSource) -> str:
    """Returns the fingerprint of the files that `sandbox.workspace` gives the agent."""
    workspace = policy.sandbox.workspace
    if workspace is None:
        return ""
    hidden = private_files.hidden_paths_for(policy, source.file).hidden_in(workspace)
    return workspace_copy.fingerprint(workspace, hidden)
