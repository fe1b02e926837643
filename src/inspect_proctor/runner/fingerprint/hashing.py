"""Fingerprints of what makes a run the run that it is. The same in every process."""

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
    return hashlib.sha256(json.dumps(_plain(value)).encode()).hexdigest()[:16]


def of_files(files: Iterable[Path]) -> str:
    return of(sorted(_digest(file) for file in files))


def of_sample(sample: Sample) -> str:
    """Covers the host files that the sample copies in, too."""
    texts = (*(sample.files or {}).values(), sample.setup)
    paths = filter(None, (named_file(Path(), text) for text in texts))
    return of([sample, of_files(file for path in paths for file in _files_in(path))])


def of_content(sample: Sample, folder: Path) -> str:
    """The same on every machine: what the sample's files hold, wherever they lie."""
    texts = {**(sample.files or {}), "": sample.setup or ""}
    held = {name: _held(folder, text) for name, text in texts.items()}
    rest = sample.model_copy(update={"id": None, "files": None, "setup": None, "sandbox": None})
    return of(with_driver_paths(json.dumps(_plain([rest, held]))))


def named_file(folder: Path, text: str | None) -> Path | None:
    """A sample's file is given by its path or by its content."""
    return folder / text if text and "\n" not in text and os.path.exists(folder / text) else None


def _held(folder: Path, text: str) -> str:
    return of_files(_files_in(path)) if (path := named_file(folder, text)) else text


def _files_in(path: Path) -> list[Path]:
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _plain(value: object) -> object:
    """Leaves out what differs from one load to the next: addresses, set order, message ids."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, BaseModel):
        fields = {name: each for name, each in value if each is not None}
        if isinstance(value, ChatMessageBase):
            fields.pop("id", None)
        return _plain(fields)
    if isinstance(value, Mapping):
        return [[str(key), _plain(value[key])] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(_plain(each)) for each in value)
    if isinstance(value, Model):
        return [str(value), _plain(value.config)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return _plain({name: each for name, each in fields.items() if each is not None})
    text = str(value)
    return type(value).__name__ if " at 0x" in text else text
