"""Writes a view to the file that a user named."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from inspect_proctor import outputs
from inspect_proctor.errors import InputError
from inspect_proctor.report.text import printable
from inspect_proctor.sandbox.private import RUN_MARKER

_RECORDS = (".eval", "journal.jsonl", "reviews.jsonl", "queries.jsonl", RUN_MARKER)
"""How the names of a run's files end."""


def check_outputs(
    files: Mapping[str, Path | None], *, as_json: bool, inputs: Iterable[Path | None]
) -> bool:
    """Refuses, before the work, files that would clash or take the place of evidence.

    `files` are by their flags. Says whether standard output is left for the terminal's view.
    """
    named = {flag: file for flag, file in files.items() if file is not None}
    printed = [flag for flag, file in named.items() if is_standard_output(file)]
    printed += ["--json"] * as_json
    if len(printed) > 1:
        raise InputError(f"{' and '.join(printed)} cannot share standard output. Name a file.")
    taken = {Path(os.path.realpath(path)): str(path) for path in inputs if path is not None}
    for flag, file in named.items():
        path = Path(os.path.realpath(file))
        if flag in printed or str(path) == os.devnull:
            continue
        inside = path.suffix in (".json", ".jsonl") and not taken.keys().isdisjoint(path.parents)
        is_record = inside or (path.name.endswith(_RECORDS) and os.path.exists(path))
        if what := taken.get(path) or (is_record and "a run's record"):
            raise InputError(f"{flag} {file} would be written over {what}. Name another file.")
        if os.path.isdir(path):
            raise InputError(f"{flag} {file} is a folder. Name a file.")
        taken[path] = f"the file of {flag}"
    return not printed


def save_view(file: Path, text: str, *, private: bool = False) -> None:
    """Saves it, and says so."""
    save(file, text, private=private)
    if not is_standard_output(file):
        print(f"Wrote {printable(file)}", file=sys.stderr)


def save(file: Path, text: str, *, private: bool = False) -> None:
    """The file is replaced whole or not at all. `-` is standard output.

    A `private` one can be read by its owner alone.
    """
    data = text.encode(errors="backslashreplace")
    if is_standard_output(file):
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        return
    try:
        if file.exists() and not file.is_file():
            # A pipe or a device cannot be replaced.
            file.write_bytes(data)
        else:
            outputs.replace(file, data, private=private)
    except OSError as error:
        raise outputs.failure(file, error) from error


def is_standard_output(file: Path) -> bool:
    return str(file) in ("-", "/dev/stdout")
