"""The values in a sample that Inspect takes for a path, a URL or the content itself. Pure."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from inspect_proctor.vault.storage.contents import Fields, Files, Held, Tree

_MEDIA = ("image", "audio", "video", "document")
_DATA_URL = re.compile(r"data:[^,]*;base64,")
_REMOTE_URL = re.compile(r"(?!file:|local:)[a-z][a-z0-9]*://\S+")
_PATH_LETTERS = re.compile(r"[\w.~/\\+@ -]+")
_EXTENSION = re.compile(r"\.(?!(?:com|org|net)$)[A-Za-z]\w{0,9}$|\.7z$")
_PATH_START = ("/", "./", "../", "~/")
_MAX_PATH = 4096


class Reference(NamedTuple):
    column: Literal["files", "setup", "input"]
    value: str
    name: str = ""
    """Where a file goes in the sandbox."""


def references_in(fields: Fields) -> Iterator[Reference]:
    for name, value in fields.get("files", {}).items():
        yield Reference("files", value, name)
    if "setup" in fields:
        yield Reference("setup", fields["setup"])
    if isinstance(fields["input"], list):
        for message in fields["input"]:
            for part in filter(is_media, parts_of(message)):
                yield Reference("input", part[part["type"]])


def sandbox_of(fields: Fields) -> tuple[Any, Any]:
    """Returns the type and the config of a sample's sandbox. Either may be None."""
    match fields.get("sandbox"):
        case [kind, config] | {"type": kind, "config": config}:
            return kind, config
        case {"type": kind} | kind:
            return kind, None


def has_references(fields: Fields) -> bool:
    return any(references_in(fields)) or sandbox_of(fields)[1] is not None


def parts_of(message: Fields) -> list[Any]:
    content = message["content"]
    return content if isinstance(content, list) else [content]


def is_media(part: Any) -> bool:
    if not isinstance(part, dict) or part.get("type") not in _MEDIA:
        return False
    return isinstance(part.get(part["type"]), str)


def is_remote(value: str) -> bool:
    return bool(_REMOTE_URL.fullmatch(value))


def could_be_path(value: str) -> bool:
    """Whether to look for a file of this name."""
    if not value or len(value) > _MAX_PATH or "\n" in value or "\0" in value:
        return False
    return not (_DATA_URL.match(value) or is_remote(value))


def reads_as_path(reference: Reference) -> bool:
    """Whether the value is a mistake if no file has that name. Otherwise it is the content."""
    column, value, name = reference
    if not could_be_path(value):
        return False
    if column == "input" or value.startswith("file://"):
        return True
    path, destination = PurePosixPath(value), PurePosixPath(name.rpartition(":")[2])
    if column == "files":
        is_folder = name.endswith(("/", ":")) or not destination.name
        if is_folder or path.name == destination.name:
            return True
    if not _PATH_LETTERS.fullmatch(value):
        has_code = re.search(r"[=;\"'{<#]", value)
        return bool(path.suffix and path.suffix == destination.suffix and not has_code)
    if " " in value:
        if column == "setup":  # It is a command, such as `bash install.sh`.
            return False
        is_placed = value.startswith(_PATH_START) or path.suffix == destination.suffix
        return bool(is_placed and _EXTENSION.search(value))
    if value.startswith(_PATH_START) or value in (".", "..", "Dockerfile", "Makefile"):
        return True
    return bool(_EXTENSION.search(value) or re.search(r"[^\W\d]{2}.*/|/.*[^\W\d]{2}", value))


def bytes_of(value: str) -> bytes:
    """Returns the content of a value that is no path. A damaged data URL is a `ValueError`."""
    if start := _DATA_URL.match(value):
        return base64.b64decode(value[start.end() :])
    return value.encode()


class Inliner:
    """Puts content in place of paths, in a form that Inspect cannot take for a path or a URL."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._texts: dict[str, str] = {}
        """By digest, so that the samples which share a file share one string."""

    def whole(self, fields: Fields, held: Held | None) -> Fields:
        if held is None:
            return fields
        whole = dict(fields)
        if "files" in fields:
            whole["files"] = {}
            for name, value in fields["files"].items():
                whole["files"] |= self._files_for(name, value, held)
        if "setup" in fields:
            whole["setup"] = self._files_for("", fields["setup"], held)[""]
        if isinstance(fields["input"], list):
            whole["input"] = [self._message(each, held) for each in fields["input"]]
        return whole

    def _files_for(self, name: str, value: str, held: Held) -> dict[str, str]:
        if value in held.paths:
            return {joined(name, path): self._text(x) for path, x in held.paths[value].items()}
        if _DATA_URL.match(value) or is_remote(value):
            return {name: value}
        return {name: _as_content(value.encode())}

    def _text(self, digest: str) -> str:
        if digest not in self._texts:
            self._texts[digest] = _as_content(self._files[digest])
        return self._texts[digest]

    def _message(self, message: Fields, held: Held) -> Fields:
        if not isinstance(message["content"], list):
            return message
        return message | {"content": [self._part(x, held.paths) for x in message["content"]]}

    def _part(self, part: Any, paths: dict[str, Tree]) -> Any:
        if not is_media(part) or part[part["type"]] not in paths:
            return part
        kind = part["type"]
        name = PurePosixPath(part[kind]).name
        fallback = "image/png" if kind == "image" else "application/octet-stream"
        media_type = part.get("mime_type") or mimetypes.guess_type(name)[0] or fallback
        inlined = part | {kind: _data_url(self._files[paths[part[kind]][""]], media_type)}
        if kind == "document":  # The model is told its name.
            inlined["filename"] = part.get("filename") or name
        return inlined


def joined(name: str, path: str) -> str:
    if not path or not name or name.endswith(("/", ":")):
        return name + path
    return f"{name}/{path}"


def _as_content(data: bytes) -> str:
    """Lines of text stay readable. One line could be the name of a file on the host."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return _data_url(data)
    is_ambiguous = "\n" not in text or re.search(r"\r|\0|://|::|^data:", text)
    return _data_url(data) if text and is_ambiguous else text


def _data_url(data: bytes, media_type: str = "application/octet-stream") -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
