"""Writes a report or another output to the file, pipe or stream that a user named."""

import sys
from pathlib import Path

from inspect_proctor.files import destinations, write
from inspect_proctor.files.kinds import FileKind
from inspect_proctor.terminal.escape import printable


def save_and_announce(file: Path, text: str, kind: FileKind, *, private: bool = False) -> None:
    """Saves the text as `save` does, and names the file on standard error."""
    save(file, text, kind, private=private)
    if not destinations.is_standard_output(file):
        print(f"Wrote {printable(file)}", file=sys.stderr)


def save(file: Path, text: str, kind: FileKind, *, private: bool = False) -> None:
    """Replaces the file whole or not at all. `-` is standard output.

    A `private` file can be read by its owner alone.
    """
    data = text.encode(errors="backslashreplace")
    if destinations.is_standard_output(file):
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        return
    if destinations.is_stream(file):
        try:
            file.write_bytes(data)
        except OSError as error:
            raise write.failure(file, error) from error
        return
    # The command checked the path before its work, which may have taken hours.
    destinations.check_file("The output", file, kind)
    if private:
        destinations.check_private("The output", file, kind)
    write.replace(file, data, private=private)
