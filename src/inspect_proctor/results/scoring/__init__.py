"""Picks each trial's score and adds the scores up. Start with `estimates.py`."""
