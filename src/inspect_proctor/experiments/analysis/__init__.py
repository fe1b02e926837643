"""Draws the verdict on an experiment, from its folder or from a table of results.

Start reading at `analyze.py`. It takes the `Study` of `cells.py`, and gives the `ExperimentResult`
of `result.py`. The rule that calls a shift real is in `pairs.py`.
"""
