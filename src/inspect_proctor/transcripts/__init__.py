"""Reads agents' logs, whatever program wrote them, into one kind of transcript.

Start with `transcript.py`, which says what a transcript is, and then `read_transcripts.py`. A text
file is decompressed by `open_text.py` and split into JSON records by `json_stream.py`. Then
`group_records.py` hands each record to the reader in `formats/` that `detect_format.py` names.
"""
