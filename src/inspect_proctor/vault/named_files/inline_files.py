"""Puts the files that a vault holds into an item's fields, in place of their paths.

A run and an export get their files in this way, so none of them has to lie on disk.
"""

import base64
import mimetypes
import re
from pathlib import PurePosixPath
from typing import Any

from inspect_proctor.vault.named_files.references import (
    destination_of,
    is_data_url,
    is_media,
    is_remote,
)
from inspect_proctor.vault.storage.contents import Fields, Files, HeldFiles

_BINARY_TYPE = "application/octet-stream"
_MAY_BE_MISREAD = re.compile(r"\r|\0|://|::|^data:")


class FileInliner:
    """Puts content in place of paths, in a form that Inspect cannot take for a path or a URL."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._texts: dict[str, str] = {}
        """These are kept by digest, so that the samples which share a file share one string."""

    def inlined(self, fields: Fields, held: HeldFiles | None) -> Fields:
        """Returns an item's fields with the content of its files, set-up and media."""
        if held is None:
            return fields
        inlined = dict(fields)
        if "files" in fields:
            inlined["files"] = {}
            for name, value in fields["files"].items():
                inlined["files"] |= self._files_for(name, value, held)
        if "setup" in fields:
            inlined["setup"] = self._files_for("", fields["setup"], held)[""]
        if isinstance(fields["input"], list):
            inlined["input"] = [self._message(message, held) for message in fields["input"]]
        return inlined

    def _files_for(self, name: str, value: str, held: HeldFiles) -> dict[str, str]:
        """Returns content by its path in the sandbox. A value that names a folder gives several."""
        if value in held.paths:
            tree = held.paths[value]
            return {destination_of(name, path): self._text(tree[path]) for path in tree}
        if is_data_url(value) or is_remote(value):
            return {name: value}
        return {name: _as_content(value.encode())}

    def _text(self, digest: str) -> str:
        if digest not in self._texts:
            self._texts[digest] = _as_content(self._files[digest])
        return self._texts[digest]

    def _message(self, message: Fields, held: HeldFiles) -> Fields:
        if not isinstance(message["content"], list):
            return message
        return message | {"content": [self._part(part, held) for part in message["content"]]}

    def _part(self, part: Any, held: HeldFiles) -> Any:
        if not is_media(part):
            return part
        kind = part["type"]
        path = part[kind]
        if path not in held.paths:
            return part
        name = PurePosixPath(path).name
        fallback = "image/png" if kind == "image" else _BINARY_TYPE
        media_type = part.get("mime_type") or mimetypes.guess_type(name)[0] or fallback
        inlined = part | {kind: _data_url(self._files[held.paths[path][""]], media_type)}
        if kind == "document":  # The model is told its name.
            inlined["filename"] = part.get("filename") or name
        return inlined


def _as_content(data: bytes) -> str:
    """Returns lines of text as they are, and anything else as a data URL."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return _data_url(data)
    # One line could be the name of a file on the host.
    if text and ("\n" not in text or _MAY_BE_MISREAD.search(text)):
        return _data_url(data)
    return text


def _data_url(data: bytes, media_type: str = _BINARY_TYPE) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
