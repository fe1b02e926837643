"""Reads a service from a compose file, as far as a namespace sandbox can honour it."""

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
from inspect_proctor.sandbox.images.config import passable

_HONOURED = "image build pull_policy environment env_file working_dir user entrypoint command"
# The policy sets limits and the network. The rest means nothing without an engine.
_WITHOUT_EFFECT = """
    annotations attach cap_drop container_name cpu_count cpu_percent cpu_period cpu_quota cpu_shares
    cpus cpuset deploy dns dns_opt dns_search domainname expose healthcheck hostname init labels
    logging mem_limit mem_reservation mem_swappiness memswap_limit network_mode networks
    oom_score_adj pids_limit platform ports restart security_opt shm_size stdin_open
    stop_grace_period stop_signal storage_opt tty ulimits
"""
_KNOWN = {*_HONOURED.split(), *_WITHOUT_EFFECT.split(), "volumes", "tmpfs"}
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
    document, defaults = _load(file, _changed(file))
    variables = {**defaults, **os.environ, **sample_variables(metadata)}
    return from_document(document, str(file), file.parent, variables)


def from_document(
    document: object, origin: str, folder: Path, variables: Mapping[str, object]
) -> Service:
    """Relative paths start from `folder`."""
    try:
        whole = substitute(document, variables)
        return _service(whole, origin, folder, variables)
    except (TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"{origin} is not a compose file: a value has the wrong form ({describe(error)})."
        ) from error
    except (ValueError, OSError, RuntimeError) as error:
        cause = describe(error).removeprefix("ValueError: ")
        raise InputError(f"{origin}: {cause}.") from error


def _changed(file: Path) -> int:
    return file.stat().st_mtime_ns if file.is_file() else 0


@lru_cache(maxsize=64)
def _load(file: Path, _: int) -> tuple[object, dict[str, str]]:
    document, defaults = yaml.read_compose(file, typed=False), file.with_name(".env")
    return document, _variables_in(defaults) if defaults.is_file() else {}


def _service(whole: Any, origin: str, folder: Path, variables: Mapping[str, object]) -> Service:
    if not isinstance(whole, dict) or not whole.get("services"):
        raise ValueError("it has no `services`")
    if whole.get("include"):
        raise refusal(origin, "other compose files (include)")
    services = {name: keys for name, keys in whole["services"].items() if not keys.get("profiles")}
    if len(services) != 1:
        raise refusal(origin, f"{len(services)} services ({', '.join(services)})")
    (keys,) = services.values()
    _check(keys, origin)
    if not (keys.get("image") or keys.get("build")):
        raise ValueError("its service has no image and no build")
    environment: dict[str, str] = {}
    for item in _listed(keys.get("env_file")):
        file = folder / (item if isinstance(item, str) else item["path"])
        if isinstance(item, str) or _is_set(item.get("required", True)) or file.exists():
            environment |= _variables_in(file)
    environment |= _pairs(keys.get("environment"), variables)
    return Service(
        origin=origin,
        image=str(keys["image"]) if keys.get("image") else None,
        build=_build(keys["build"], origin, folder, variables) if keys.get("build") else None,
        may_pull=not _is_set(keys.get("x-local")) and keys.get("pull_policy") != "never",
        environment=tuple((passable(x), passable(y)) for x, y in environment.items()),
        working_dir=str(keys.get("working_dir") or ""),
        user=str(keys.get("user") or ""),
        entrypoint=_words(keys.get("entrypoint")),
        command=_words(keys.get("command")),
        scratch=(
            *(place.partition(":")[0] for place in _listed(keys.get("tmpfs"))),
            *(_scratch(each, whole, origin) for each in _listed(keys.get("volumes"))),
        ),
    )


def _check(keys: Mapping[str, Any], origin: str) -> None:
    for key, value in keys.items():
        usual = key == "runtime" and value == "runc"
        if key not in _KNOWN and not key.startswith("x-") and _is_set(value) and not usual:
            raise refusal(origin, f"{_NEEDS[key]} ({key})" if key in _NEEDS else f"`{key}`")
    resources = (keys.get("deploy") or {}).get("resources") or {}
    if (resources.get("reservations") or {}).get("devices"):
        raise refusal(origin, "a GPU or another device (deploy.resources)")


def _build(keys: Any, origin: str, folder: Path, variables: Mapping[str, object]) -> Build:
    keys = {"context": keys} if isinstance(keys, str) else keys
    for key in sorted(keys.keys() - _BUILD_KEYS - _BUILD_WITHOUT_EFFECT):
        if not key.startswith("x-"):
            raise refusal(origin, f"`build.{key}`", "Build the image first and name it, or set")
    context = (folder / os.path.expanduser(keys.get("context") or ".")).resolve()
    dockerfile = context / (keys.get("dockerfile") or "Dockerfile")
    if not dockerfile.is_file():
        raise ValueError(f"there is no file {dockerfile}")
    options = [f"--build-arg={x}={y}" for x, y in _pairs(keys.get("args"), variables).items()]
    options += [f"--{key}={keys[key]}" for key in ("target", "network") if keys.get(key)]
    options += [f"--{x.replace('_', '-')}" for x in ("no_cache", "pull") if _is_set(keys.get(x))]
    return Build(context, dockerfile, tuple(options))


def _scratch(volume: Any, whole: Mapping[str, Any], origin: str) -> str:
    """Where a volume is mounted, if it is the trial's own."""
    if isinstance(volume, str):
        source, target, *_ = volume.split(":") if ":" in volume else ("", volume)
    else:
        source, target = volume.get("source") or "", volume["target"]
    named = whole.get("volumes") or {}
    shared = ("external", "name", "driver_opts")
    if source and (source not in named or any((named[source] or {}).get(x) for x in shared)):
        raise refusal(
            origin,
            f"{source} mounted at {target} (volumes)",
            "Give its files through sandbox.workspace or sandbox.mounts, or set",
        )
    return str(target)


def _pairs(given: Any, variables: Mapping[str, object]) -> dict[str, str]:
    """A name with no value takes the one that it has outside, if any."""
    if not isinstance(given, dict):
        split = (item.partition("=") for item in _listed(given))
        given = {name: value if equals else None for name, equals, value in split}
    values = {name: variables.get(name) if x is None else x for name, x in given.items()}
    return {name: str(value) for name, value in values.items() if value is not None}


def _variables_in(file: Path) -> dict[str, str]:
    text = io.StringIO(read.read_text(file, yaml.MAX_COMPOSE_BYTES))
    return {x: y for x, y in dotenv_values(stream=text).items() if y is not None}


def _words(command: Any) -> tuple[str, ...] | None:
    if command is None:
        return None
    return tuple(shlex.split(command) if isinstance(command, str) else map(str, command))


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value or ())


def _is_set(value: object) -> bool:
    return bool(value) and str(value).lower() not in ("false", "no", "off")
