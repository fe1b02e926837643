"""Resolves any config of Inspect's Docker provider to one whole Compose file."""

import os
from collections.abc import Mapping
from pathlib import Path

import anyio
from inspect_ai.util import ComposeConfig, is_dockerfile

from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.files import read, yaml
from inspect_proctor.sandbox import scratch
from inspect_proctor.sandbox.compose.harden import PROJECT, Compose
from inspect_proctor.sandbox.compose.variables import sample_variables

_DEFAULT_IMAGE = "python:3.12-bookworm"
"""Inspect runs this for a task that names no image."""


def variables(config: object, metadata: Mapping[str, object]) -> dict[str, str]:
    """Returns the sample's metadata that a Compose file uses, under Inspect's names for it."""
    if not (isinstance(config, str) and os.path.isfile(config)):
        return {}
    text = read.read_text(Path(config), yaml.MAX_COMPOSE_BYTES)
    return {name: str(value) for name, value in sample_variables(metadata).items() if name in text}


async def resolved(
    config: object, task_folder: Path, environment: Mapping[str, str], scratch_folder: Path
) -> Compose:
    """Returns the file as Compose itself resolves it, so no include or variable is overlooked."""
    if isinstance(config, str) and not os.path.isfile(config):
        raise InputError(f"The task's sandbox names {config}, and there is no such file.")
    if isinstance(config, str) and not is_dockerfile(config):
        file, task_folder = Path(config), Path(config).parent
    else:
        file = scratch_folder / "given.yaml"
        with scratch.writing():
            file.write_text(yaml.dump_compose(_as_compose(config)))
    command = ["docker", "compose", "-p", PROJECT, "--project-directory", str(task_folder)]
    try:
        process = await anyio.run_process(
            [*command, "-f", str(file), "config"], env={**os.environ, **environment}, check=False
        )
    except OSError:
        raise MachineError(
            "The task needs Docker, which is not installed. Install it, or give the image as a "
            "folder or tar file in sandbox.image."
        ) from None
    name = "the task's sandbox" if file.parent == scratch_folder else str(config)
    if process.returncode:
        cause = " ".join(process.stderr.decode(errors="replace").split())[:400]
        raise InputError(f"Docker Compose cannot read {name}: {cause}")
    compose = yaml.load_compose(process.stdout.decode(errors="replace"), name, typed=True)
    if not isinstance(compose, dict) or not compose.get("services"):
        raise InputError(f"There is no service to start in {name}.")
    return compose


def _as_compose(config: object) -> Compose:
    """Returns the Compose file that stands for a `ComposeConfig`, a Dockerfile or no config."""
    if isinstance(config, ComposeConfig):
        return config.model_dump(mode="json", by_alias=True, exclude_none=True)
    source: Compose = {"image": _DEFAULT_IMAGE}
    if isinstance(config, str):
        file = Path(config).absolute()
        source = {"build": {"context": str(file.parent), "dockerfile": file.name}}
    idle = {"command": "tail -f /dev/null", "init": True, "stop_grace_period": "1s"}
    return {"services": {"default": {**source, **idle, "network_mode": "none"}}}
