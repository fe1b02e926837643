"""Adds, draws, rotates and exports a vault's items.

`read_items.py` reads them from a table and `add_items.py` stores them, unless `duplicates.py`
finds them there already. `draw.py` takes them out for a run, and `recognize.py` finds them again
in that run's samples.
"""
