"""The records that a run stores: its manifest, journal and reviews. Start with `run_folder.py`."""
