"""Lays out text for a terminal, and keeps untrusted text from controlling it.

Start with `escape.py`, which all text from users and agents passes through. `labelled_rows.py`
prints labelled rows, `layout.py` prints tables and shortened lists, and `plurals.py` words counts.
"""
