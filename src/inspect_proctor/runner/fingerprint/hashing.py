"""Hashes values, files and samples, to a fingerprint that is the same in every process."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageBase, Model
from pydantic import BaseModel

from inspect_proctor.sandbox.worker_paths import with_driver_paths


def of(value: object) -> str:
    """Returns the fingerprint of a value, such as a list of settings or a pydantic model."""
    return hashlib.sha256(json.dumps(_plain(value)).encode()).hexdigest()[:16]


def of_files(files: Iterable[Path]) -> str:
    """Returns the fingerprint of what the files hold, whatever their names and order."""
    return of(sorted(_digest(file) for file in files))


def of_sample(sample: Sample) -> str:
    """Returns the fingerprint of a sample, and of the host files that it copies in."""
    files = []
    for text in (*(sample.files or {}).values(), sample.setup):
        path = named_file(Path(), text)
        if path:
            files += _files_in(path)
    return of([sample, of_files(files)])


def of_content(sample: Sample, folder: Path) -> str:
    """Returns a sample's fingerprint without its files' paths, to compare between machines."""
    texts = {**(sample.files or {}), "": sample.setup or ""}
    contents = {name: _content_of(folder, text) for name, text in texts.items()}
    rest = sample.model_copy(update={"id": None, "files": None, "setup": None, "sandbox": None})
    return of(with_driver_paths(json.dumps(_plain([rest, contents]))))


def named_file(folder: Path, text: str | None) -> Path | None:
    """Returns the path that one of a sample's files names, or None if it is given as content."""
    if text and "\n" not in text and os.path.exists(folder / text):
        return folder / text
    return None


def _content_of(folder: Path, text: str) -> str:
    """Returns the fingerprint of the files that a text names, or else the text itself."""
    path = named_file(folder, text)
    if path is None:
        return text
    return of_files(_files_in(path))


def _files_in(path: Path) -> list[Path]:
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _plain(value: object) -> object:
    """Returns a value as JSON data, without what differs from one load to the next.

    That is memory addresses, the order of sets, and the ids of messages.
    """
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, BaseModel):
        fields = {name: item for name, item in value if item is not None}
        if isinstance(value, ChatMessageBase):
            fields.pop("id", None)
        return _plain(fields)
    if isinstance(value, Mapping):
        return [[str(key), _plain(value[key])] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(_plain(item)) for item in value)
    if isinstance(value, Model):
        return [str(value), _plain(value.config)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _plain({name: item for name, item in fields.items() if item is not None})
    text = str(value)
    return type(value).__name__ if " at 0x" in text else text
