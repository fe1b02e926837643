"""Takes the files that an item names into the vault, and gives them back for a run or an export.

Start with `references.py`, which tells a path from content. `read_files.py` takes the files in,
and `inline_files.py` and `sandbox_folders.py` give them back.
"""
