"""Brings a vault's items into an Inspect task, grades them and records their use.

Start with `dataset.py`, which a task calls. `usage_hooks.py` then follows the items through the
evaluation, and `scorer.py` grades them.
"""
