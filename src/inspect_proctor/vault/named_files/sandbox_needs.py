"""Works out which paths on the host a Dockerfile or a Compose file reads.

`read_files.py` takes those into the vault with the config, and leaves the rest of its folder out.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inspect_proctor.errors import InputError
from inspect_proctor.vault.storage.contents import as_list

_INSTRUCTION = re.compile(r"^\s*(COPY|ADD|RUN)\s+((?:--\S+\s+)*)(.*)$", re.I | re.M)
_COMMENT_LINE = re.compile(r"(?m)^\s*#.*\n")
_HERE_DOCUMENT = re.compile(r"(?ms)(<<-?[\"']?(\w+)[^\n]*\n).*?^\s*\2$")
_LINE_CONTINUATION = re.compile(r"\\[ \t]*\n")
_REMOTE = re.compile(r"\w+://|git@")


class _AbsoluteContextError(Exception):
    """A service is built from an absolute path, which a vault cannot give back."""


def paths_needed_by(config: Path) -> list[Path]:
    """Returns the config, and the files and folders that it needs, which may be missing."""
    import yaml  # It is slow to load, and most commands of a vault read no sandbox.

    try:
        if "Dockerfile" in config.name.split("."):
            return list(_of_dockerfile(config, config.parent))
        if config.suffix in (".yaml", ".yml"):
            return list(_of_compose_file(config, ()))
    except _AbsoluteContextError:
        raise InputError(
            f"{config} builds from an absolute path. Make that relative to the file."
        ) from None
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{config} is not a valid Dockerfile or Compose file.") from None
    return [config]


def inline_config_has_paths(config: dict[str, Any]) -> bool:
    """Returns whether a Compose config that stands in the sample itself names files on the host."""
    return any(
        isinstance(service, dict) and ("build" in service or "env_file" in service)
        for service in _services(config)
    )


def _services(document: dict[str, Any]) -> list[Any]:
    services = document.get("services")
    if isinstance(services, dict):
        return list(services.values())
    return []


def _of_dockerfile(file: Path, context: Path) -> Iterator[Path]:
    yield file
    if not file.is_file():
        return
    ignore_files = (context / ".dockerignore", file.with_name(f"{file.name}.dockerignore"))
    yield from filter(Path.is_file, ignore_files)
    yield from _copied_by(file.read_text(errors="replace"), context)


def _copied_by(dockerfile: str, context: Path) -> Iterator[Path]:
    """Yields the paths in the build's context that a Dockerfile's text copies or mounts."""
    text = _COMMENT_LINE.sub("", dockerfile)
    text = _HERE_DOCUMENT.sub(r"\1", text)
    text = _LINE_CONTINUATION.sub(" ", text)
    for instruction, flags, arguments in _INSTRUCTION.findall(text):
        for source in _sources(instruction.upper(), flags, arguments.strip()):
            if "$" in source:  # It could be anything in the context.
                yield context
            elif re.search(r"[*?\[]", source):
                yield from context.glob(source.lstrip("/"))
            elif not (_REMOTE.match(source) or source.startswith("<<")):
                yield context / source.lstrip("/")


def _sources(instruction: str, flags: str, arguments: str) -> list[str]:
    if instruction == "RUN":
        return _mounted_sources(flags)
    if "--from" in flags:  # It copies from another stage or image.
        return []
    try:
        return list(json.loads(arguments)[:-1])
    except ValueError:
        return [word.strip("\"'") for word in arguments.split()[:-1]]


def _mounted_sources(flags: str) -> list[str]:
    sources = []
    for mount in re.findall(r"--mount=(\S+)", flags):
        options = {}
        for option in mount.split(","):
            name, _, value = option.partition("=")
            options[name] = value
        if options.get("type", "bind") == "bind" and "from" not in options:
            sources.append(options.get("source") or options.get("src") or ".")
    return sources


def _of_compose_file(file: Path, included_by: tuple[Path, ...]) -> Iterator[Path]:
    import yaml

    yield file
    if not file.is_file() or file.resolve() in included_by:
        return
    document = yaml.safe_load(file.read_bytes())
    folder = file.parent
    other_files = []
    for include in document.get("include") or ():
        other_files += as_list(_path_in(include))
    for service in _services(document):
        yield from _of_service(service, folder)
        if isinstance(service.get("extends"), dict) and "file" in service["extends"]:
            other_files += as_list(service["extends"]["file"])
    for section in ("configs", "secrets"):
        for definition in (document.get(section) or {}).values():
            yield from _if_relative((definition or {}).get("file", ""), folder)
    for name in other_files:
        yield from _of_compose_file(folder / name, (*included_by, file.resolve()))


def _of_service(service: dict[str, Any], folder: Path) -> Iterator[Path]:
    build = service.get("build")
    if build:
        yield from _of_build(build if isinstance(build, dict) else {"context": build}, folder)
    for env_file in as_list(service.get("env_file") or []):
        is_optional = isinstance(env_file, dict) and env_file.get("required") is False
        for path in _if_relative(_path_in(env_file), folder):
            if path.exists() or not is_optional:
                yield path
    for volume in service.get("volumes") or ():
        if isinstance(volume, dict) and volume.get("type") == "bind":
            yield from _if_relative(volume["source"], folder)
        elif isinstance(volume, str) and volume.startswith("."):
            yield from _if_relative(volume.partition(":")[0], folder)


def _of_build(build: dict[str, Any], folder: Path) -> Iterator[Path]:
    context = build.get("context", ".")
    dockerfile = build.get("dockerfile", "Dockerfile")
    if context.startswith(("/", "~")):
        raise _AbsoluteContextError
    if "$" in context + dockerfile:
        yield from _if_relative(context, folder)
    elif "dockerfile_inline" in build:
        yield from _copied_by(build["dockerfile_inline"], folder / context)
    elif not _REMOTE.match(context):
        yield from _of_dockerfile(folder / context / dockerfile, folder / context)


def _if_relative(path: str, folder: Path) -> Iterator[Path]:
    """Yields the path unless it is absolute, and so the host's own.

    For a path with a variable, it yields the folder before the variable.
    """
    if "$" in path:
        path = path.partition("$")[0].rpartition("/")[0]
    if path and not path.startswith(("/", "~")):
        yield folder / path


def _path_in(value: Any) -> Any:
    """Returns the path in either of Compose's forms: alone, or in a mapping."""
    if isinstance(value, dict):
        return value["path"]
    return value
