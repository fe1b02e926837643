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

_USUAL_IMAGE = "python:3.12-bookworm"
"""Inspect runs this for a task that names no image."""


def variables(config: object, metadata: Mapping[str, object]) -> dict[str, str]:
    """Returns the sample's metadata that a Compose file uses, under Inspect's names for it."""
    if not (isinstance(config, str) and os.path.isfile(config)):
        return {}
    text = read.read_text(Path(config), yaml.MAX_COMPOSE_BYTES)
    return {name: str(value) for name, value in sample_variables(metadata).items() if name in text}


async def resolved(
    config: object, task_folder: Path, values: Mapping[str, str], folder: Path
) -> Compose:
    """Returns the file as Compose itself resolves it, so no include or variable is overlooked."""
    if isinstance(config, str) and not os.path.isfile(config):
        raise InputError(f"The task's sandbox names {config}, and there is no such file.")
    if isinstance(config, str) and not is_dockerfile(config):
        file, task_folder = Path(config), Path(config).parent
    else:
        file = folder / "given.yaml"
        with scratch.writing():
            file.write_text(yaml.dump_compose(_written(config)))
    command = ["docker", "compose", "-p", PROJECT, "--project-directory", str(task_folder)]
    try:
        done = await anyio.run_process(
            [*command, "-f", str(file), "config"], env={**os.environ, **values}, check=False
        )
    except OSError:
        raise MachineError(
            "The task needs Docker, which is not installed. Install it, or give the image as a "
            "folder or tar file in sandbox.image."
        ) from None
    name = "the task's sandbox" if file.parent == folder else str(config)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())[:400]
        raise InputError(f"Docker Compose cannot read {name}: {cause}")
    whole = yaml.load_compose(done.stdout.decode(errors="replace"), name, typed=True)
    if not isinstance(whole, dict) or not whole.get("services"):
        raise InputError(f"There is no service to start in {name}.")
    return whole


def _written(config: object) -> Compose:
    if isinstance(config, ComposeConfig):
        return config.model_dump(mode="json", by_alias=True, exclude_none=True)
    source: Compose = {"image": _USUAL_IMAGE}
    if isinstance(config, str):
        file = Path(config).absolute()
        source = {"build": {"context": str(file.parent), "dockerfile": file.name}}
    idle = {"command": "tail -f /dev/null", "init": True, "stop_grace_period": "1s"}
    return {"services": {"default": {**source, **idle, "network_mode": "none"}}}
