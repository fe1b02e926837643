"""Reads a run folder, Inspect logs or a table into a `LoadedRun`. Start with `open_run.py`."""
