"""Finds the values in a sample that may name a file, and tells a path from content.

Inspect takes each such value for a URL, for a path if that file exists, and else for the content.
"""

import base64
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from inspect_proctor.vault.storage.contents import Fields, as_list

_MEDIA_TYPES = ("image", "audio", "video", "document")
_DATA_URL = re.compile(r"data:[^,]*;base64,")
_REMOTE_URL = re.compile(r"(?!file:|local:)[a-z][a-z0-9]*://\S+")
_PATH_LETTERS = re.compile(r"[\w.~/\\+@ -]+")
_EXTENSION = re.compile(r"\.(?!(?:com|org|net)$)[A-Za-z]\w{0,9}$|\.7z$")
_SIGN_OF_CODE = re.compile(r"[=;\"'{<#]")
_WORD_AND_SLASH = re.compile(r"[^\W\d]{2}.*/|/.*[^\W\d]{2}")
_PATH_STARTS = ("/", "./", "../", "~/")
_MAX_PATH_CHARACTERS = 4096


class Reference(NamedTuple):
    """A reference is one value of a sample that may be a path, a URL or the content itself."""

    column: Literal["files", "setup", "input"]
    value: str
    name: str = ""
    """This says where one of the `files` goes in the sandbox."""


class SandboxSpec(NamedTuple):
    """Holds a sample's `sandbox` as it was written. Either part may be None."""

    type: Any
    config: Any


def references_in(fields: Fields) -> Iterator[Reference]:
    for name, value in fields.get("files", {}).items():
        yield Reference("files", value, name)
    if "setup" in fields:
        yield Reference("setup", fields["setup"])
    if isinstance(fields["input"], list):
        for message in fields["input"]:
            for part in filter(is_media, parts_of(message)):
                yield Reference("input", part[part["type"]])


def sandbox_of(fields: Fields) -> SandboxSpec:
    match fields.get("sandbox"):
        case [kind, config] | {"type": kind, "config": config}:
            return SandboxSpec(kind, config)
        case {"type": kind} | kind:
            return SandboxSpec(kind, None)


def has_references(fields: Fields) -> bool:
    """Returns whether any value of the sample may name a file."""
    if "sandbox" in fields and sandbox_of(fields).config is not None:
        return True
    return any(references_in(fields))


def parts_of(message: Fields) -> list[Any]:
    return as_list(message["content"])


def is_media(part: Any) -> bool:
    """Returns whether a part of a message is a picture, audio, a video or a document."""
    if not isinstance(part, dict) or part.get("type") not in _MEDIA_TYPES:
        return False
    return isinstance(part.get(part["type"]), str)


def is_data_url(value: str) -> bool:
    return bool(_DATA_URL.match(value))


def is_remote(value: str) -> bool:
    return bool(_REMOTE_URL.fullmatch(value))


def could_be_path(value: str) -> bool:
    """Returns whether to look for a file of this name."""
    if not value or len(value) > _MAX_PATH_CHARACTERS or "\n" in value or "\0" in value:
        return False
    return not (is_data_url(value) or is_remote(value))


def reads_as_path(reference: Reference) -> bool:
    """Returns whether the value is a mistake if no file has that name, or else is content."""
    column, value, name = reference
    if not could_be_path(value):
        return False
    if column == "input" or value.startswith("file://"):
        return True
    path = PurePosixPath(value)
    destination = PurePosixPath(name.rpartition(":")[2])  # A sandbox's name may come first.
    if column == "files":
        is_folder = name.endswith(("/", ":")) or not destination.name
        if is_folder or path.name == destination.name:
            return True
    if not _PATH_LETTERS.fullmatch(value):
        has_code = _SIGN_OF_CODE.search(value)
        return bool(path.suffix and path.suffix == destination.suffix and not has_code)
    if " " in value:
        if column == "setup":  # It is a command, such as `bash install.sh`.
            return False
        is_placed = value.startswith(_PATH_STARTS) or path.suffix == destination.suffix
        return bool(is_placed and _EXTENSION.search(value))
    if value.startswith(_PATH_STARTS) or value in (".", "..", "Dockerfile", "Makefile"):
        return True
    return bool(_EXTENSION.search(value) or _WORD_AND_SLASH.search(value))


def bytes_of(value: str) -> bytes:
    """Returns the content of a value that is no path. A damaged data URL is a `ValueError`."""
    prefix = _DATA_URL.match(value)
    if prefix:
        return base64.b64decode(value[prefix.end() :])
    return value.encode()


def stored_bytes_of(value: str) -> bytes:
    """Works like `bytes_of`, but takes a damaged data URL as text, since format 1 let those in."""
    try:
        return bytes_of(value)
    except ValueError:
        return value.encode()


def destination_of(name: str, path: str) -> str:
    """Returns where the file at `path` in a folder goes, if that folder is copied to `name`."""
    if not path or not name or name.endswith(("/", ":")):
        return name + path
    return f"{name}/{path}"
