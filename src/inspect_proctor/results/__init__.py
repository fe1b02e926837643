"""Stores what a run's trials did, and works out scores from it. Nothing here imports Inspect.

Start with `summary.py`, which is what a report gets, and `summarize.py`, which fills it in.
`stored/` has the records on disk, `load/` opens them, `scoring/` makes the estimates, and
`failures/` finds shared causes. `comparison.py` and `compare_runs.py` are for two runs.
"""
