"""Tells whether a text holds gold, or another trial's words.

Start at `trial_filter.py`, which the gateway and the guards call. `censor.py` does the matching.
"""
