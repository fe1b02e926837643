"""The paths that a Dockerfile or a Compose file reads on the host."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

_INSTRUCTION = re.compile(r"^\s*(COPY|ADD|RUN)\s+((?:--\S+\s+)*)(.*)$", re.I | re.M)
_REMOTE = re.compile(r"\w+://|git@")


def needs_of(config: Path) -> list[Path]:
    """Returns the files and folders that the config needs, which may be missing.

    Raises `ValueError`, with words for the user, where that cannot be told.
    """
    try:
        if "Dockerfile" in config.name.split("."):
            return list(_of_dockerfile(config, config.parent))
        if config.suffix in (".yaml", ".yml"):
            return list(_of_compose_file(config, ()))
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, UnicodeError):
        raise ValueError("is not a valid Dockerfile or Compose file") from None
    return [config]


def inline_config_has_paths(config: dict[str, Any]) -> bool:
    services = config.get("services")
    if not isinstance(services, dict):
        return False
    return any(isinstance(x, dict) and x.keys() & {"build", "env_file"} for x in services.values())


def _of_dockerfile(file: Path, context: Path) -> Iterator[Path]:
    yield file
    if not file.is_file():
        return
    ignore_files = (context / ".dockerignore", file.with_name(f"{file.name}.dockerignore"))
    yield from filter(Path.is_file, ignore_files)
    yield from _copied_by(file.read_text(errors="replace"), context)


def _copied_by(dockerfile: str, context: Path) -> Iterator[Path]:
    text = re.sub(r"(?m)^\s*#.*\n", "", dockerfile)
    text = re.sub(r"(?ms)(<<-?[\"']?(\w+)[^\n]*\n).*?^\s*\2$", r"\1", text)
    text = re.sub(r"\\[ \t]*\n", " ", text)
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
        sources = []
        for mount in re.findall(r"--mount=(\S+)", flags):
            options = dict(each.partition("=")[::2] for each in mount.split(","))
            if options.get("type", "bind") == "bind" and "from" not in options:
                sources.append(options.get("source") or options.get("src") or ".")
        return sources
    if "--from" in flags:
        return []
    try:
        return list(json.loads(arguments)[:-1])
    except ValueError:
        return [each.strip("\"'") for each in arguments.split()[:-1]]


def _of_compose_file(file: Path, including: tuple[Path, ...]) -> Iterator[Path]:
    yield file
    if not file.is_file() or file.resolve() in including:
        return
    document, folder = yaml.safe_load(file.read_bytes()), file.parent
    others = [_field(each, "path") for each in document.get("include") or ()]
    services = document.get("services")
    for service in services.values() if isinstance(services, dict) else ():
        yield from _of_service(service, folder)
        if isinstance(service.get("extends"), dict) and "file" in service["extends"]:
            others.append(service["extends"]["file"])
    for section in ("configs", "secrets"):
        for each in (document.get(section) or {}).values():
            yield from _relative((each or {}).get("file", ""), folder)
    for other in others:
        for name in _listed(other):
            yield from _of_compose_file(folder / name, (*including, file.resolve()))


def _of_service(service: dict[str, Any], folder: Path) -> Iterator[Path]:
    if build := service.get("build"):
        yield from _of_build(build if isinstance(build, dict) else {"context": build}, folder)
    for each in _listed(service.get("env_file") or []):
        is_optional = isinstance(each, dict) and each.get("required") is False
        for path in _relative(_field(each, "path"), folder):
            if path.exists() or not is_optional:
                yield path
    for volume in service.get("volumes") or ():
        if isinstance(volume, dict) and volume.get("type") == "bind":
            yield from _relative(volume["source"], folder)
        elif isinstance(volume, str) and volume.startswith("."):
            yield from _relative(volume.partition(":")[0], folder)


def _of_build(build: dict[str, Any], folder: Path) -> Iterator[Path]:
    context, dockerfile = build.get("context", "."), build.get("dockerfile", "Dockerfile")
    if context.startswith(("/", "~")):
        raise ValueError("builds from an absolute path. Make that relative to the file")
    if "$" in context + dockerfile:
        yield from _relative(context, folder)
    elif "dockerfile_inline" in build:
        yield from _copied_by(build["dockerfile_inline"], folder / context)
    elif not _REMOTE.match(context):
        yield from _of_dockerfile(folder / context / dockerfile, folder / context)


def _relative(path: str, folder: Path) -> Iterator[Path]:
    """An absolute path is the host's own. For one with a variable, this yields the folder."""
    if "$" in path:
        path = path.partition("$")[0].rpartition("/")[0]
    if path and not path.startswith(("/", "~")):
        yield folder / path


def _field(value: Any, name: str) -> Any:
    return value[name] if isinstance(value, dict) else value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
