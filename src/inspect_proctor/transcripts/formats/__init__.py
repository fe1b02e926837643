"""Holds a reader for each format that agents are logged in. `detect_format.py` lists them.

A reader finds prompts, replies, calls and results in JSON, and adds them to a `TranscriptBuilder`.
Start with `atif.py` for a format of whole transcripts, or `claude_code.py` for one of events. Most
readers leave single messages to `chat_messages.py`, and repeated history to `api_calls.py`.
"""
