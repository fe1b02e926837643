"""Reads Inspect's logs without Inspect, which takes seconds to import.

Start with `log_file.py` for a log's header and scores, or `to_transcript.py` for what a sample's
agent did. Both rest on `schema.py`, which declares the fields, and `archive.py`, which reads zips.
"""
