"""Keeps a vault on disk: its encrypted file, its keys and its records of use.

Start with `contents.py` for the format, and `vault_file.py` for how it is opened and saved.
"""
