"""Reads what happened in one try from a run's logs, for pages, reviews and experiments to quote.

Start with `find_tries.py`, which finds a try in its log. `try_steps.py` turns it into steps, and
`excerpts.py` cuts a step down to the passage around a quote.
"""
