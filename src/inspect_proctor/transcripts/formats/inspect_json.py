"""Reads a sample of an Inspect log that was saved as JSON text. `inspect_log/` does the work."""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.json_values import JsonObject


def is_inspect_sample(record: JsonObject) -> bool:
    return "epoch" in record and bool(record.keys() & {"events", "attachments", "transcript"})


def read_inspect_sample(record: JsonObject) -> TranscriptBuilder:
    # These are imported here so that a scan of other formats starts sooner.
    from inspect_proctor.transcripts.inspect_log.schema import sample_of
    from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample

    return read_sample(sample_of(record))
