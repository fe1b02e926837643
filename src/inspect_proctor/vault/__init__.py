"""A vault keeps a benchmark's private items encrypted, and records which runs have seen them.

Start with `storage/contents.py`, which defines what a vault holds. `storage/edit.py` has each
command that changes a vault, and `items/draw.py` takes the items for a run. Nothing here imports
Inspect: `sealing/vault/` brings the items into a task.
"""
