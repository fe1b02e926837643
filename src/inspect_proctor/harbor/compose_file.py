"""Turns a Harbor task's `environment/` into a Compose file for Inspect."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from inspect_proctor.errors import InputError
from inspect_proctor.files import write, yaml
from inspect_proctor.harbor import variables
from inspect_proctor.harbor.folders import HarborTask

Table = dict[str, Any]

_MAIN = "main"
_FILES = ("docker-compose.yaml", "docker-compose.yml")
_LOG_MOUNT = re.compile(r"\$\{?HOST_(?:VERIFIER_LOGS|AGENT_LOGS|ARTIFACTS)_PATH")


def is_uploaded(folder: HarborTask) -> bool:
    """Whether `environment/` holds only files, for the working folder of a ready image."""
    home = folder.path / "environment"
    return home.is_dir() and not any((home / x).exists() for x in ("Dockerfile", *_FILES))


def compose_file(folder: HarborTask) -> Path:
    """Kept in the user's cache under its digest, so that every launch of a run names the same."""
    text = yaml.dump_compose(compose_of(folder))
    name = hashlib.sha256(text.encode()).hexdigest()[:16]
    file = platformdirs.user_cache_path("proctor") / "harbor" / name / "compose.yaml"
    if not (os.path.isfile(file) and file.read_text() == text):
        write.replace(file, text.encode())
    return file


def compose_of(folder: HarborTask) -> Table:
    home = folder.path / "environment"
    own = next((home / name for name in _FILES if (home / name).is_file()), None)
    try:
        return _completed(folder, own)
    except (AttributeError, TypeError, LookupError, ValueError):
        if own is None:
            raise
        raise InputError(f"{own} does not have the shape of a Compose file.") from None


def _completed(folder: HarborTask, own: Path | None) -> Table:
    home, wanted = folder.path / "environment", folder.settings.environment
    where = f"{folder.path / 'task.toml'}, environment.env"
    compose = _read(own, folder) if own else {}
    main = compose.setdefault("services", {}).setdefault(_MAIN, {})
    if wanted.docker_image and "build" not in main:
        main.setdefault("image", wanted.docker_image)
    elif (home / "Dockerfile").is_file():
        main.setdefault("build", {"context": _escaped(home)})
        main.setdefault("image", _image(folder))
    if not {"image", "build", "extends"} & main.keys():
        raise InputError(
            f"{folder.path} has no environment/Dockerfile or environment.docker_image."
        )
    if "command" not in main:
        main |= {"command": ["sh", "-c", "sleep infinity"], "stop_grace_period": "0s"}
    main["x-default"] = True
    if wanted.workdir:
        main["working_dir"] = _escaped(wanted.workdir)
    if not main.get("deploy"):
        limits = {"cpus": wanted.cpus, "mem_limit": wanted.memory_mb and _memory(folder)}
        main |= {key: value for key, value in limits.items() if value}
    environment = _as_table(main.get("environment"))
    variables.refuse_keys(environment, str(own))
    environment |= (given := variables.for_compose(wanted.env, where))
    variables.refuse_keys(given, where)
    if environment:
        main["environment"] = environment
    if len(compose["services"]) == 1 and not folder.settings.hosts(folder.settings.agent):
        main.pop("networks", None)
        main["network_mode"] = "none"
    for source in _mounted(main):
        for part in (folder.path / "tests", folder.path / "solution"):
            if part.is_relative_to(source) or source.is_relative_to(part):
                raise InputError(f"{own} mounts {source}, which would show the agent {part.name}/.")
    return compose


def _read(file: Path, folder: HarborTask) -> Table:
    """With the variables that Harbor supplies filled in, and its paths made whole."""
    wanted = folder.settings.environment
    supplied = {
        **{x: y for x, y in wanted.env.items() if "$" not in y},
        "CONTEXT_DIR": str(file.parent),
        "MAIN_IMAGE_NAME": _image(folder),
        "PREBUILT_IMAGE_NAME": wanted.docker_image or _image(folder),
        "CPUS": f"{wanted.cpus or 0:g}",
        "MEMORY": _memory(folder),
        "TEST_DIR": "/tests",
    }

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(each) for key, each in value.items()}
        if isinstance(value, list):
            return [filled(x) for x in value if not _LOG_MOUNT.search(str(x))]
        if not isinstance(value, str):
            return value
        return re.sub(
            r"\$\$|\$\{(\w+)(?::?-[^}]*)?\}|\$(\w+)",
            lambda x: _escaped(supplied[name]) if (name := x[1] or x[2]) in supplied else x[0],
            value,
        )

    compose: Table = filled(yaml.read_compose(file, typed=True) or {})
    services = compose["services"] = compose.get("services") or {}
    for name in services:
        services[name] = services[name] or {}
        # Inspect refuses it, since two trials at once cannot share a name.
        if alias := services[name].pop("container_name", None):
            services[name].setdefault("hostname", alias)
    _anchor(compose, file.parent)
    return compose


def _anchor(compose: Table, home: Path) -> None:
    def whole(path: str) -> str:
        is_elsewhere = re.match(r"[$~/]|\w+://|git@", path)
        return path if is_elsewhere else os.path.normpath(f"{_escaped(home)}/{path}")

    def each(entries: Any, key: str) -> list[Any]:
        entries = entries if isinstance(entries, list) else [entries]
        return [whole(x) if isinstance(x, str) else {**x, key: whole(x[key])} for x in entries]

    for service in compose["services"].values():
        if (build := service.get("build")) is not None:
            build = {"context": build} if isinstance(build, str) else build
            service["build"] = {**build, "context": whole(build.get("context", "."))}
        if "env_file" in service:
            service["env_file"] = each(service["env_file"], "path")
        if isinstance(base := service.get("extends"), dict) and "file" in base:
            base["file"] = whole(base["file"])
        for number, mount in enumerate(service.get("volumes") or ()):
            if isinstance(mount, str) and mount.startswith("."):
                source, _, rest = mount.partition(":")
                service["volumes"][number] = f"{whole(source)}:{rest}"
            elif isinstance(mount, dict) and mount.get("type") == "bind":
                mount["source"] = whole(mount["source"])
    for kind in ("configs", "secrets"):
        for entry in (compose.get(kind) or {}).values():
            if "file" in entry:
                entry["file"] = whole(entry["file"])
    if "include" in compose:
        compose["include"] = each(compose["include"], "path")


def _mounted(service: Table) -> Iterator[Path]:
    for mount in service.get("volumes") or ():
        source = mount.partition(":")[0] if isinstance(mount, str) else mount.get("source", "")
        if source.startswith("/"):
            yield Path(os.path.realpath(source.replace("$$", "$")))


def _as_table(environment: Any) -> Table:
    if isinstance(environment, list):
        pairs = (str(each).partition("=") for each in environment)
        return {name: value if has_value else None for name, has_value, value in pairs}
    return dict(environment) if isinstance(environment, dict) else {}


def _image(folder: HarborTask) -> str:
    """A name that follows the task's files, so that it is built once and never stale."""
    name = "-".join(re.findall("[a-z0-9]+", folder.id.lower()))[:100].rstrip("-")
    return f"harbor-{name or 'task'}:{folder.digest}"


def _memory(folder: HarborTask) -> str:
    return f"{round(folder.settings.environment.memory_mb or 0)}m"


def _escaped(text: object) -> str:
    return str(text).replace("$", "$$")
