"""Reads the transcripts in a file, whatever its name."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from inspect_proctor.files.compression import ZIP_SIGNATURE
from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.detect_format import guarded, transcripts
from inspect_proctor.transcripts.formats.openhands import OpenHands
from inspect_proctor.transcripts.inspect_log.archive import Archive
from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample
from inspect_proctor.transcripts.json_stream import Broken, EndOfArray, Piece, records
from inspect_proctor.transcripts.json_values import loads, mapping
from inspect_proctor.transcripts.limits import UNKNOWN, Foreign, Unreadable
from inspect_proctor.transcripts.open_text import Unpacked
from inspect_proctor.transcripts.transcript import Damage, Transcript

_MAX_EVENT = 2**20


def read(path: Path) -> Iterator[Transcript | Damage]:
    """Always gives something. A folder is read as one session that has a file for each event."""
    empty = True
    try:
        for item in transcripts(str(path), _events(path)) if path.is_dir() else _file(path):
            empty = False
            yield item
    except (OSError, Unreadable) as error:
        yield Damage(str(path), None, getattr(error, "strerror", None) or str(error))
    else:
        if empty:
            yield Damage(str(path), None, UNKNOWN, foreign=True)


def read_samples(
    path: str, archive: Archive, samples: Iterable[tuple[int, str]]
) -> Iterator[Transcript | Damage]:
    """Reads some samples of an .eval file. Each is given by its place and its name."""

    def read_one(name: str) -> TranscriptBuilder:
        return read_sample(archive.load_sample(name))

    for number, name in samples:
        item = guarded(path, None, number, partial(read_one, name))
        if isinstance(item, Damage):
            entry = archive.samples[name][0].filename if name in archive.samples else name
            item = replace(item, cause=f"{entry}: {item.cause}")
        yield item


def holds_one_session(files: list[Path]) -> bool:
    """Whether these are the files of a folder in which OpenHands saved one event to each."""

    def is_one_event(path: Path) -> bool:
        try:
            with path.open("rb") as file:
                return OpenHands.knows(mapping(loads(file.read(_MAX_EVENT))))
        except (OSError, ValueError, RecursionError):
            return False

    # Hidden files are locks and the like.
    shown = [path for path in files if not path.name.startswith(".")]
    return len(shown) > 1 and is_one_event(shown[0]) and is_one_event(shown[len(shown) // 2])


def _file(path: Path) -> Iterator[Transcript | Damage]:
    with path.open("rb") as file:
        if file.seekable() and file.peek(4).startswith(ZIP_SIGNATURE):
            archive = Archive(file)
            yield from read_samples(str(path), archive, enumerate(archive.samples))
            return
        content = Unpacked(file)
        if content.is_zip():
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(content.bytes, copy)
                archive = Archive(copy, content.stored)
                yield from read_samples(str(path), archive, enumerate(archive.samples))
        else:
            for item in transcripts(str(path), records(content.text())):
                if isinstance(item, Transcript):
                    content.renew()
                yield item
        if content.fault:
            raise Unreadable(content.fault)


def _events(folder: Path) -> Iterator[Piece]:
    def by_number(path: Path) -> list[str]:
        return [piece.zfill(20) for piece in re.split(r"(\d+)", path.name)]

    for path in sorted(filter(Path.is_file, folder.iterdir()), key=by_number):
        with path.open("rb") as file, suppress(Foreign):
            for piece in records(Unpacked(file).text()):
                if isinstance(piece, Broken):
                    yield piece._replace(cause=f"{path.name}: {piece.cause}")
                elif not isinstance(piece, EndOfArray):
                    yield piece
