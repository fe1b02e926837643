"""Reads chosen samples of an `.eval` log as transcripts, so that processes can share a log."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.detect_format import run_reader
from inspect_proctor.transcripts.inspect_log.archive import Archive
from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample
from inspect_proctor.transcripts.transcript import Damage, Transcript


def read_samples(
    path: str, archive: Archive, samples: Iterable[tuple[int, str]]
) -> Iterator[Transcript | Damage]:
    """Yields a transcript or damage for each sample, which is given by its number and its name."""

    def read_one(name: str) -> TranscriptBuilder:
        return read_sample(archive.load_sample(name))

    for number, name in samples:
        item = run_reader(path, None, number, partial(read_one, name))
        if isinstance(item, Damage):
            entry = archive.samples[name][0].filename if name in archive.samples else name
            item = replace(item, cause=f"{entry}: {item.cause}")
        yield item
