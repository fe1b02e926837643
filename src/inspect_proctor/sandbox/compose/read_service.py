"""Reads the one service of a compose file, for a namespace sandbox to run without Docker.

Each key is honoured, known to have no effect, or refused, so none is silently ignored. A
`ValueError` raised below gets the file's name in `from_document`.
"""

import io
import os
import shlex
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from inspect_proctor.errors import InputError, describe
from inspect_proctor.files import read, yaml
from inspect_proctor.sandbox.compose.service import Build, Service, refusal
from inspect_proctor.sandbox.compose.variables import sample_variables, substitute
from inspect_proctor.sandbox.images.config import require_passable_text

_HONOURED = [
    "image",
    "build",
    "pull_policy",
    "environment",
    "env_file",
    "working_dir",
    "user",
    "entrypoint",
    "command",
]
# The policy sets limits and the network. The rest means nothing without an engine.
_WITHOUT_EFFECT = [
    "annotations",
    "attach",
    "cap_drop",
    "container_name",
    "cpu_count",
    "cpu_percent",
    "cpu_period",
    "cpu_quota",
    "cpu_shares",
    "cpus",
    "cpuset",
    "deploy",
    "dns",
    "dns_opt",
    "dns_search",
    "domainname",
    "expose",
    "healthcheck",
    "hostname",
    "init",
    "labels",
    "logging",
    "mem_limit",
    "mem_reservation",
    "mem_swappiness",
    "memswap_limit",
    "network_mode",
    "networks",
    "oom_score_adj",
    "pids_limit",
    "platform",
    "ports",
    "restart",
    "security_opt",
    "shm_size",
    "stdin_open",
    "stop_grace_period",
    "stop_signal",
    "storage_opt",
    "tty",
    "ulimits",
]
_KNOWN_KEYS = {*_HONOURED, *_WITHOUT_EFFECT, "volumes", "tmpfs"}
_NEEDS = {
    "privileged": "privileges",
    "cap_add": "capabilities",
    "devices": "devices",
    "gpus": "a GPU",
    "runtime": "a container runtime",
    "depends_on": "other services",
    "read_only": "a read-only root",
}
_BUILD_KEYS = {"context", "dockerfile", "args", "target", "network", "no_cache", "pull"}
_BUILD_WITHOUT_EFFECT = {"labels", "tags", "cache_from", "cache_to", "platforms", "shm_size"}


def from_file(file: Path, metadata: Mapping[str, object]) -> Service:
    """Returns the service of a compose file, filled in with a sample's metadata."""
    document, defaults = _load(file, _modified_ns(file))
    variables = {**defaults, **os.environ, **sample_variables(metadata)}
    return from_document(document, str(file), file.parent, variables)


def from_document(
    document: object, origin: str, folder: Path, variables: Mapping[str, object]
) -> Service:
    """Returns the service of a parsed compose file. Relative paths start from `folder`."""
    try:
        compose = substitute(document, variables)
        return _read_service(compose, origin, folder, variables)
    except (TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"{origin} is not a compose file: a value has the wrong form ({describe(error)})."
        ) from error
    except (ValueError, OSError, RuntimeError) as error:
        cause = describe(error).removeprefix("ValueError: ")
        raise InputError(f"{origin}: {cause}.") from error


def _modified_ns(file: Path) -> int:
    return file.stat().st_mtime_ns if file.is_file() else 0


@lru_cache(maxsize=64)
def _load(file: Path, modified_ns: int) -> tuple[object, dict[str, str]]:
    """Returns a parsed compose file, and the variables of the `.env` beside it.

    `modified_ns` is only part of the cache's key, so that a changed file is read again.
    """
    document = yaml.read_compose(file, typed=False)
    env_file = file.with_name(".env")
    if not env_file.is_file():
        return document, {}
    return document, _read_env_file(env_file)


def _read_service(
    compose: Any, origin: str, folder: Path, variables: Mapping[str, object]
) -> Service:
    keys = _only_service(compose, origin)
    _refuse_unsupported_keys(keys, origin)
    if not (keys.get("image") or keys.get("build")):
        raise ValueError("its service has no image and no build")
    environment = _read_environment(keys, folder, variables)
    build = None
    if keys.get("build"):
        build = _read_build(keys["build"], origin, folder, variables)
    return Service(
        origin=origin,
        image=str(keys["image"]) if keys.get("image") else None,
        build=build,
        may_pull=not _is_set(keys.get("x-local")) and keys.get("pull_policy") != "never",
        environment=tuple(
            (require_passable_text(name), require_passable_text(value))
            for name, value in environment.items()
        ),
        working_dir=str(keys.get("working_dir") or ""),
        user=str(keys.get("user") or ""),
        entrypoint=_split_command(keys.get("entrypoint")),
        command=_split_command(keys.get("command")),
        scratch=_scratch_paths(keys, compose, origin),
    )


def _only_service(compose: Any, origin: str) -> Any:
    """Returns the keys of the one service that starts. A service with `profiles` does not."""
    if not isinstance(compose, dict) or not compose.get("services"):
        raise ValueError("it has no `services`")
    if compose.get("include"):
        raise refusal(origin, "other compose files (include)")
    services = {
        name: keys for name, keys in compose["services"].items() if not keys.get("profiles")
    }
    if len(services) != 1:
        raise refusal(origin, f"{len(services)} services ({', '.join(services)})")
    (keys,) = services.values()
    return keys


def _read_environment(
    keys: Mapping[str, Any], folder: Path, variables: Mapping[str, object]
) -> dict[str, str]:
    """Returns the variables of each `env_file` in turn, with those of `environment` over them."""
    environment: dict[str, str] = {}
    for entry in _as_list(keys.get("env_file")):
        if isinstance(entry, str):
            entry = {"path": entry}
        file = folder / entry["path"]
        if _is_set(entry.get("required", True)) or file.exists():
            environment |= _read_env_file(file)
    return environment | _read_assignments(keys.get("environment"), variables)


def _scratch_paths(
    keys: Mapping[str, Any], compose: Mapping[str, Any], origin: str
) -> tuple[str, ...]:
    """Returns where the service mounts `tmpfs` and `volumes`."""
    paths = [mount.partition(":")[0] for mount in _as_list(keys.get("tmpfs"))]
    paths += [_volume_target(volume, compose, origin) for volume in _as_list(keys.get("volumes"))]
    return tuple(paths)


def _refuse_unsupported_keys(keys: Mapping[str, Any], origin: str) -> None:
    for key, value in keys.items():
        if key in _KNOWN_KEYS or key.startswith("x-") or not _is_set(value):
            continue
        if key == "runtime" and value == "runc":  # This is Docker's default.
            continue
        if key in _NEEDS:
            raise refusal(origin, f"{_NEEDS[key]} ({key})")
        raise refusal(origin, f"`{key}`")
    resources = (keys.get("deploy") or {}).get("resources") or {}
    if (resources.get("reservations") or {}).get("devices"):
        raise refusal(origin, "a GPU or another device (deploy.resources)")


def _read_build(keys: Any, origin: str, folder: Path, variables: Mapping[str, object]) -> Build:
    if isinstance(keys, str):
        keys = {"context": keys}
    for key in sorted(keys.keys() - _BUILD_KEYS - _BUILD_WITHOUT_EFFECT):
        if not key.startswith("x-"):
            raise refusal(origin, f"`build.{key}`", "Build the image first and name it, or set")
    context = (folder / os.path.expanduser(keys.get("context") or ".")).resolve()
    dockerfile = context / (keys.get("dockerfile") or "Dockerfile")
    if not dockerfile.is_file():
        raise ValueError(f"there is no file {dockerfile}")
    arguments = _read_assignments(keys.get("args"), variables)
    options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    options += [f"--{key}={keys[key]}" for key in ("target", "network") if keys.get(key)]
    if _is_set(keys.get("no_cache")):
        options.append("--no-cache")
    if _is_set(keys.get("pull")):
        options.append("--pull")
    return Build(context, dockerfile, tuple(options))


def _volume_target(volume: Any, compose: Mapping[str, Any], origin: str) -> str:
    """Returns where a volume is mounted. Raises `InputError` unless it is the trial's own."""
    if not isinstance(volume, str):
        source, target = volume.get("source") or "", volume["target"]
    elif ":" in volume:
        source, target, *_ = volume.split(":")
    else:
        source, target = "", volume
    if source and _is_shared(source, compose.get("volumes") or {}):
        raise refusal(
            origin,
            f"{source} mounted at {target} (volumes)",
            "Give its files through sandbox.workspace or sandbox.mounts, or set",
        )
    return str(target)


def _is_shared(source: str, named_volumes: Mapping[str, Any]) -> bool:
    """Returns whether a volume's source is a path on the host, or outlives the trial."""
    if source not in named_volumes:
        return True
    definition = named_volumes[source] or {}
    return any(definition.get(key) for key in ("external", "name", "driver_opts"))


def _read_assignments(given: Any, variables: Mapping[str, object]) -> dict[str, str]:
    """Reads a mapping, or a list of `NAME=value`.

    A name with no value takes the one that it has in `variables`, if any.
    """
    declared: dict[str, object] = {}
    if isinstance(given, dict):
        declared = given
    else:
        for assignment in _as_list(given):
            name, equals, text = assignment.partition("=")
            declared[name] = text if equals else None
    assignments = {}
    for name, value in declared.items():
        if value is None:
            value = variables.get(name)
        if value is not None:
            assignments[name] = str(value)
    return assignments


def _read_env_file(file: Path) -> dict[str, str]:
    text = io.StringIO(read.read_text(file, yaml.MAX_COMPOSE_BYTES))
    return {name: value for name, value in dotenv_values(stream=text).items() if value is not None}


def _split_command(command: Any) -> tuple[str, ...] | None:
    if command is None:
        return None
    if isinstance(command, str):
        return tuple(shlex.split(command))
    return tuple(map(str, command))


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [value]
    return list(value or ())


def _is_set(value: object) -> bool:
    """Returns whether a value is given and is not false. The file's booleans arrive as text."""
    return bool(value) and str(value).lower() not in ("false", "no", "off")
