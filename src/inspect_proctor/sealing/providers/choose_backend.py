"""Chooses a trial's back end, from the sandbox that its task declares and from the policy.

The back end is "namespace" for a namespace sandbox on this machine's files, "image" for one on an
image's files, or "task" for the task's own provider, such as Docker.
"""

import hashlib
import os
from pathlib import Path
from typing import Literal

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.util import (
    ComposeConfig,
    SandboxEnvironment,
    SandboxEnvironmentSpec,
    is_compose_yaml,
    is_dockerfile,
    registry_info,
)

from inspect_proctor import inspect_compat
from inspect_proctor.errors import InputError
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox import requirements
from inspect_proctor.vault.named_files.sandbox_folders import path_in_cache

Backend = Literal["namespace", "image", "task"]

# Inspect hands a provider only its config, and logs that. So the config holds a key to these.
_declared: dict[str, SandboxEnvironmentSpec] = {}


def key_of(spec: SandboxEnvironmentSpec | None) -> str:
    """Registers a declared sandbox, and returns a key to it that is the same in every process."""
    if spec is None:
        return ""
    key = hashlib.sha256(f"{spec.type} {_config_text(spec)}".encode()).hexdigest()[:16]
    _declared[key] = spec
    return key


def _config_text(spec: SandboxEnvironmentSpec) -> str | None:
    """Returns what identifies a config. A sample's fingerprint covers it, through the key."""
    if spec.config is None:
        return None
    if not isinstance(spec.config, str):
        return str(spec.config.model_dump_json())
    # A vault's sandbox is written out under the user's home, which may differ on a resume.
    from_vault = path_in_cache(spec.config)
    if from_vault:
        return f"vault:{from_vault}"
    return spec.config


def spec_of(key: str, folder: Path) -> SandboxEnvironmentSpec | None:
    """Returns the sandbox that was registered under a key, with its config file located."""
    if not key:
        return None
    if key not in _declared:
        raise InputError("This log's task was sealed in another process. Call seal() in its @task.")
    return located(_declared[key], folder)


def located(spec: SandboxEnvironmentSpec, folder: Path) -> SandboxEnvironmentSpec:
    """Returns the spec with the file that it names or implies, found as Inspect would find it."""
    names = [spec.config]
    if spec.config is None:
        names = provider_of(spec.type).config_files()
    for name in names:
        if isinstance(name, str) and os.path.exists(folder / name):
            return SandboxEnvironmentSpec(spec.type, str((folder / name).absolute()))
    return spec


def declared_sandbox(task: Task, sample: Sample) -> SandboxEnvironmentSpec | None:
    """Returns a sample's sandbox. As in Inspect, its task gives the provider, and it the config."""
    of_task, of_sample = task.sandbox, sample.sandbox
    if of_task is None or of_sample is None:
        return of_task or of_sample
    config = of_sample.config
    fits_provider = of_sample.type == of_task.type or (
        is_docker_config(config) and provider_of(of_task.type).is_docker_compatible()
    )
    if config is not None and fits_provider:
        return SandboxEnvironmentSpec(of_task.type, config)
    return of_task


def is_docker_config(config: object) -> bool:
    """Returns whether a sandbox's config is a Dockerfile, a Compose file or a `ComposeConfig`."""
    if isinstance(config, str):
        return bool(is_dockerfile(config) or is_compose_yaml(config))
    return isinstance(config, ComposeConfig)


def declared_sandboxes(task: Task) -> list[SandboxEnvironmentSpec]:
    """Returns the distinct sandboxes that a task's samples declare."""
    specs = (declared_sandbox(task, sample) for sample in task.dataset)
    return list({key_of(spec): spec for spec in specs if spec}.values())


def provider_of(name: str) -> type[SandboxEnvironment]:
    """Returns the class that is registered under a provider's name, with or without its package."""
    found = None
    for kind in inspect_compat.provider_classes(SandboxEnvironment):  # type: ignore[type-abstract]
        try:
            registered = registry_info(kind).name
        except ValueError:
            continue
        # A subclass that is not registered shows its parent's name, and is found after it.
        inherits_name = found is not None and issubclass(kind, found)
        if name in (registered, registered.rpartition("/")[2]) and not inherits_name:
            found = kind
    if found is None:
        raise InputError(f'There is no sandbox provider "{name}". Install the package that has it.')
    return found


def runs_on_host(name: str) -> bool:
    """Returns whether a provider is Inspect's `local`, under any name, or is derived from it."""
    return issubclass(provider_of(name), provider_of("local"))


def backend_for(spec: SandboxEnvironmentSpec | None, rules: SandboxRules) -> Backend:
    """Returns the back end that runs a declared sandbox. `spec` must have been `located`."""
    if rules.image and rules.backend != "task":
        return "image"
    if spec is None:
        return "namespace"
    if rules.backend == "task":
        return "task"

    # Inspect's `local` ignores its config, and `docker` without one asks for no particular image.
    is_generic = spec.type == "local" or (spec.type == "docker" and spec.config is None)
    if rules.backend == "namespace":
        return "namespace" if is_generic else "image"
    if is_generic and (spec.type == "local" or has_namespaces()):
        return "namespace"
    return "task"


def has_namespaces() -> bool:
    """Returns whether this machine can run a namespace sandbox."""
    return all(check.status == "pass" for check in requirements.requirements())
