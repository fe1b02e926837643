"""Turns a Harbor task's `environment/` into a Compose file for Inspect.

Stored runs fingerprint the file's text and path, so even the order of its keys must not change.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from inspect_proctor.errors import InputError
from inspect_proctor.files import write, yaml
from inspect_proctor.harbor import variables
from inspect_proctor.harbor.folders import HarborTask

Table = dict[str, Any]

_MAIN_SERVICE = "main"
_COMPOSE_FILE_NAMES = ("docker-compose.yaml", "docker-compose.yml")
_LOG_MOUNT = re.compile(r"\$\{?HOST_(?:VERIFIER_LOGS|AGENT_LOGS|ARTIFACTS)_PATH")
_VARIABLE_OR_ESCAPE = re.compile(r"\$\$|\$\{(\w+)(?::?-[^}]*)?\}|\$(\w+)")
_NOT_RELATIVE = re.compile(r"[$~/]|\w+://|git@")


def environment_is_plain_files(folder: HarborTask) -> bool:
    """Returns whether `environment/` holds only files for the working folder of a ready image."""
    environment = folder.path / "environment"
    recipes = ("Dockerfile", *_COMPOSE_FILE_NAMES)
    return environment.is_dir() and not any((environment / name).exists() for name in recipes)


def compose_file(folder: HarborTask) -> Path:
    """Writes the task's Compose file, and returns its path.

    It is kept in the user's cache under its digest, so that every launch of a run names the same.
    """
    text = yaml.dump_compose(compose_of(folder))
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    file = platformdirs.user_cache_path("proctor") / "harbor" / digest / "compose.yaml"
    if not (os.path.isfile(file) and file.read_text() == text):
        write.replace(file, text.encode())
    return file


def compose_of(folder: HarborTask) -> Table:
    """Returns the task's own Compose file, or an empty one, completed from its `task.toml`."""
    candidates = (folder.path / "environment" / name for name in _COMPOSE_FILE_NAMES)
    own_file = next(filter(Path.is_file, candidates), None)
    try:
        return _complete(folder, own_file)
    except (AttributeError, TypeError, LookupError, ValueError):
        if own_file is None:
            raise
        raise InputError(f"{own_file} does not have the shape of a Compose file.") from None


def _complete(folder: HarborTask, own_file: Path | None) -> Table:
    settings = folder.settings
    compose = _read_own_file(own_file, folder) if own_file else {}
    main = compose.setdefault("services", {}).setdefault(_MAIN_SERVICE, {})
    _set_image(main, folder)
    if "command" not in main:
        main |= {"command": ["sh", "-c", "sleep infinity"], "stop_grace_period": "0s"}
    main["x-default"] = True
    if settings.environment.workdir:
        main["working_dir"] = _escape_dollars(settings.environment.workdir)
    if not main.get("deploy"):
        if settings.environment.cpus:
            main["cpus"] = settings.environment.cpus
        if settings.environment.memory_mb:
            main["mem_limit"] = _memory_limit(folder)
    _set_variables(main, folder, own_file)
    if len(compose["services"]) == 1 and not settings.hosts(settings.agent):
        main.pop("networks", None)
        main["network_mode"] = "none"
    _refuse_revealing_mounts(main, folder, own_file)
    return compose


def _set_image(main: Table, folder: HarborTask) -> None:
    environment = folder.path / "environment"
    ready_image = folder.settings.environment.docker_image
    if ready_image and "build" not in main:
        main.setdefault("image", ready_image)
    elif (environment / "Dockerfile").is_file():
        main.setdefault("build", {"context": _escape_dollars(environment)})
        main.setdefault("image", _image_name(folder))
    if not {"image", "build", "extends"} & main.keys():
        raise InputError(
            f"{folder.path} has no environment/Dockerfile or environment.docker_image."
        )


def _set_variables(main: Table, folder: HarborTask, own_file: Path | None) -> None:
    """Adds the variables of `task.toml` to the service's own, unless one holds a host's secret."""
    own = _variables_of(main)
    variables.refuse_host_secrets(own, str(own_file))
    where = f"{folder.path / 'task.toml'}, environment.env"
    from_toml = variables.for_compose(folder.settings.environment.env, where)
    variables.refuse_host_secrets(from_toml, where)
    if own or from_toml:
        main["environment"] = own | from_toml


def _variables_of(service: Table) -> Table:
    """Returns a service's variables as a table. Compose also allows a list of `NAME=value`."""
    environment = service.get("environment")
    if isinstance(environment, dict):
        return dict(environment)
    table: Table = {}
    if isinstance(environment, list):
        for entry in environment:
            name, equals_sign, value = str(entry).partition("=")
            table[name] = value if equals_sign else None
    return table


def _refuse_revealing_mounts(main: Table, folder: HarborTask, own_file: Path | None) -> None:
    for source in _mounted_host_paths(main):
        for hidden in (folder.path / "tests", folder.path / "solution"):
            if hidden.is_relative_to(source) or source.is_relative_to(hidden):
                raise InputError(
                    f"{own_file} mounts {source}, which would show the agent {hidden.name}/."
                )


def _mounted_host_paths(service: Table) -> Iterator[Path]:
    for mount in service.get("volumes") or ():
        source = mount.partition(":")[0] if isinstance(mount, str) else mount.get("source", "")
        if source.startswith("/"):
            yield Path(os.path.realpath(source.replace("$$", "$")))


def _read_own_file(file: Path, folder: HarborTask) -> Table:
    """Reads a task's Compose file, with Harbor's variables filled in and its paths absolute."""
    settings = folder.settings.environment
    supplied = {name: value for name, value in settings.env.items() if "$" not in value}
    supplied |= {
        "CONTEXT_DIR": str(file.parent),
        "MAIN_IMAGE_NAME": _image_name(folder),
        "PREBUILT_IMAGE_NAME": settings.docker_image or _image_name(folder),
        "CPUS": f"{settings.cpus or 0:g}",
        "MEMORY": _memory_limit(folder),
        "TEST_DIR": "/tests",
    }
    compose: Table = _fill_in(yaml.read_compose(file, typed=True) or {}, supplied)
    services = compose.get("services") or {}
    compose["services"] = services
    for name in services:
        services[name] = services[name] or {}
        # Inspect refuses a container_name, since two trials at once cannot share one.
        container_name = services[name].pop("container_name", None)
        if container_name:
            services[name].setdefault("hostname", container_name)
    _make_paths_absolute(compose, file.parent)
    return compose


def _fill_in(value: Any, supplied: Mapping[str, str]) -> Any:
    """Returns a YAML value with the supplied variables filled in, and no mount of Harbor's logs."""

    def substitute(use: re.Match[str]) -> str:
        name = use[1] or use[2]
        if name in supplied:
            return _escape_dollars(supplied[name])
        return use[0]

    if isinstance(value, dict):
        return {key: _fill_in(item, supplied) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill_in(item, supplied) for item in value if not _LOG_MOUNT.search(str(item))]
    if isinstance(value, str):
        return _VARIABLE_OR_ESCAPE.sub(substitute, value)
    return value


def _make_paths_absolute(compose: Table, base: Path) -> None:
    """Resolves relative paths against `base`, since the generated file lies in another folder."""
    for service in compose["services"].values():
        _make_service_paths_absolute(service, base)
    for section in ("configs", "secrets"):
        for entry in (compose.get(section) or {}).values():
            if "file" in entry:
                entry["file"] = _absolute(entry["file"], base)
    if "include" in compose:
        compose["include"] = _absolute_entries(compose["include"], base)


def _make_service_paths_absolute(service: Table, base: Path) -> None:
    build = service.get("build")
    if isinstance(build, str):
        build = {"context": build}
    if build is not None:
        service["build"] = {**build, "context": _absolute(build.get("context", "."), base)}
    if "env_file" in service:
        service["env_file"] = _absolute_entries(service["env_file"], base)
    extends = service.get("extends")
    if isinstance(extends, dict) and "file" in extends:
        extends["file"] = _absolute(extends["file"], base)
    for index, mount in enumerate(service.get("volumes") or ()):
        if isinstance(mount, str) and mount.startswith("."):
            source, _, rest = mount.partition(":")
            service["volumes"][index] = f"{_absolute(source, base)}:{rest}"
        elif isinstance(mount, dict) and mount.get("type") == "bind":
            mount["source"] = _absolute(mount["source"], base)


def _absolute_entries(entries: Any, base: Path) -> list[Any]:
    """Resolves one entry or a list of them. Each is a path, or a table with the key `path`."""
    if not isinstance(entries, list):
        entries = [entries]
    resolved: list[Any] = []
    for entry in entries:
        if isinstance(entry, str):
            resolved.append(_absolute(entry, base))
        else:
            resolved.append({**entry, "path": _absolute(entry["path"], base)})
    return resolved


def _absolute(path: str, base: Path) -> str:
    if _NOT_RELATIVE.match(path):
        return path
    return os.path.normpath(f"{_escape_dollars(base)}/{path}")


def _image_name(folder: HarborTask) -> str:
    """Returns a name that follows the task's files, so the image is built once and never stale."""
    name = "-".join(re.findall("[a-z0-9]+", folder.id.lower()))[:100].rstrip("-")
    return f"harbor-{name or 'task'}:{folder.digest}"


def _memory_limit(folder: HarborTask) -> str:
    return f"{round(folder.settings.environment.memory_mb or 0)}m"


def _escape_dollars(text: object) -> str:
    """Returns the text in a form in which Compose finds no variable."""
    return str(text).replace("$", "$$")
