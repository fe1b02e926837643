"""A trial's back end: a namespace sandbox, its image in one, or the task's own provider."""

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

Backend = Literal["namespace", "image", "task"]

# Inspect hands a provider only its config, and logs that. So the config holds a key to these.
_declared: dict[str, SandboxEnvironmentSpec] = {}


def key_of(spec: SandboxEnvironmentSpec | None) -> str:
    """Registers a declared sandbox, and returns a key to it that is the same in every process."""
    if spec is None:
        return ""
    config = spec.config if isinstance(spec.config, str | None) else spec.config.model_dump_json()
    key = hashlib.sha256(f"{spec.type} {config}".encode()).hexdigest()[:16]
    _declared[key] = spec
    return key


def spec_of(key: str, folder: Path) -> SandboxEnvironmentSpec | None:
    """Returns the sandbox that was registered under a key, with its config file located."""
    if not key:
        return None
    if key not in _declared:
        raise InputError("This log's task was sealed in another process. Call seal() in its @task.")
    return located(_declared[key], folder)


def located(spec: SandboxEnvironmentSpec, folder: Path) -> SandboxEnvironmentSpec:
    """Returns the spec with the file that it names or implies, found as Inspect would find it."""
    names = provider_of(spec.type).config_files() if spec.config is None else [spec.config]
    for name in names:
        if isinstance(name, str) and os.path.exists(folder / name):
            return SandboxEnvironmentSpec(spec.type, str((folder / name).absolute()))
    return spec


def own_spec(task: Task, sample: Sample) -> SandboxEnvironmentSpec | None:
    """As in Inspect, the task gives the provider, and the sample may give the config."""
    outer, inner = task.sandbox, sample.sandbox
    if outer is None or inner is None:
        return outer or inner
    config = inner.config
    for_docker = isinstance(config, ComposeConfig) or (
        isinstance(config, str) and (is_dockerfile(config) or is_compose_yaml(config))
    )
    fits = inner.type == outer.type or (
        for_docker and provider_of(outer.type).is_docker_compatible()
    )
    return SandboxEnvironmentSpec(outer.type, config) if config is not None and fits else outer


def own_specs(task: Task) -> list[SandboxEnvironmentSpec]:
    """Returns the distinct sandboxes that a task's samples declare."""
    specs = (own_spec(task, sample) for sample in task.dataset)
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
    """Whether a provider is Inspect's `local`, under any name, or is derived from it."""
    return issubclass(provider_of(name), provider_of("local"))


def backend_for(spec: SandboxEnvironmentSpec | None, rules: SandboxRules) -> Backend:
    """Returns the back end that runs a declared sandbox. `spec` must have been `located`."""
    # Inspect's `local` ignores its config.
    is_bare = spec is None or spec.type == "local" or (spec.type, spec.config) == ("docker", None)
    names_more = not is_bare
    if rules.image and rules.backend != "task":
        return "image"
    if spec is None or rules.backend == "namespace":
        return "image" if names_more else "namespace"
    if rules.backend == "task" or names_more:
        return "task"
    return "namespace" if spec.type == "local" or has_namespaces() else "task"


def has_namespaces() -> bool:
    return all(check.status == "pass" for check in requirements.requirements())
