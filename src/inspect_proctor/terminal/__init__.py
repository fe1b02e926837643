"""Lays out text for a terminal, and keeps untrusted text from controlling it.

Start with `escape.py`, which all text from users and agents passes through. `columns.py` prints
labelled rows, and `layout.py` prints tables and shortened lists.
"""
