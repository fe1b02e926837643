"""Reads the transcripts in a file, going by its content and never by its name.

A zip archive is an Inspect `.eval` log. Anything else is taken as JSON text, perhaps compressed.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from inspect_proctor.files.compression import ZIP_SIGNATURE
from inspect_proctor.transcripts.formats.openhands import OpenHandsSession
from inspect_proctor.transcripts.group_records import group_records
from inspect_proctor.transcripts.json_stream import StreamItem, read_records
from inspect_proctor.transcripts.json_values import as_object, loads
from inspect_proctor.transcripts.json_window import BrokenRecord, Record
from inspect_proctor.transcripts.limits import UNKNOWN_FORMAT, NotATranscriptError, UnreadableError
from inspect_proctor.transcripts.open_text import DecompressedFile
from inspect_proctor.transcripts.transcript import Damage, Transcript

_MAX_EVENT_FILE_BYTES = 2**20


def read_transcripts(path: Path) -> Iterator[Transcript | Damage]:
    """Yields each transcript in a file, and damage for what cannot be read. It yields at least one.

    A folder is read as one session that has a file for each event.
    """
    is_empty = True
    try:
        if path.is_dir():
            items = group_records(str(path), _records_in_folder(path))
        else:
            items = _read_file(path)
        for item in items:
            is_empty = False
            yield item
    except (OSError, UnreadableError) as error:
        yield file_damage(path, error)
    else:
        if is_empty:
            yield Damage(str(path), None, UNKNOWN_FORMAT, is_other_kind_of_file=True)


def file_damage(path: Path, error: OSError | UnreadableError) -> Damage:
    """Returns the damage to report for an error that stopped the reading of a file."""
    if isinstance(error, OSError) and error.strerror:
        return Damage(str(path), None, error.strerror)
    return Damage(str(path), None, str(error))


def holds_one_session(files: list[Path]) -> bool:
    """Returns whether these are the files of a folder in which OpenHands saved an event to each."""
    # Hidden files are locks and the like.
    visible = [path for path in files if not path.name.startswith(".")]
    if len(visible) < 2:
        return False
    return _is_event_file(visible[0]) and _is_event_file(visible[len(visible) // 2])


def _is_event_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return OpenHandsSession.recognises(as_object(loads(file.read(_MAX_EVENT_FILE_BYTES))))
    except (OSError, ValueError, RecursionError):
        return False


def _read_file(path: Path) -> Iterator[Transcript | Damage]:
    with path.open("rb") as file:
        if file.seekable() and file.peek(4).startswith(ZIP_SIGNATURE):
            yield from _read_archive(path, file)
            return
        content = DecompressedFile(file)
        if content.is_zip():
            # A zip archive's index is at its end, and a pipe or compressed stream cannot seek.
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(content.bytes, copy)
                yield from _read_archive(path, copy, content.stored_bytes_read)
        else:
            for item in group_records(str(path), read_records(content.text())):
                if isinstance(item, Transcript):
                    content.renew_pipe_limit()
                yield item
        if content.stream_error:
            raise UnreadableError(content.stream_error)


def _read_archive(
    path: Path, file: IO[bytes], stored_size: int | None = None
) -> Iterator[Transcript | Damage]:
    # These are imported here so that a scan of other formats starts sooner.
    from inspect_proctor.transcripts.inspect_log.archive import Archive
    from inspect_proctor.transcripts.inspect_log.read_samples import read_samples

    archive = Archive(file, stored_size)
    return read_samples(str(path), archive, enumerate(archive.samples))


def _records_in_folder(folder: Path) -> Iterator[StreamItem]:
    for path in sorted(filter(Path.is_file, folder.iterdir()), key=_numeric_order):
        with path.open("rb") as file, suppress(NotATranscriptError):
            for item in read_records(DecompressedFile(file).text()):
                if isinstance(item, BrokenRecord):
                    yield BrokenRecord(item.line, f"{path.name}: {item.cause}")
                elif isinstance(item, Record):
                    yield item


def _numeric_order(path: Path) -> list[str]:
    """Returns a sort key that puts 9.json before 10.json."""
    return [piece.zfill(20) for piece in re.split(r"(\d+)", path.name)]
