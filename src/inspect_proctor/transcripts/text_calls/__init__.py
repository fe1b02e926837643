"""Reads the tool calls and reasoning that a model wrote as plain text.

Start with `pair_results.py`, which decides which markup counts. `markup.py` parses the markup.
"""
