"""Turns Harbor task folders into Inspect tasks.

Start with `to_inspect.py`, which builds the task from what `folders.py` reads. In each trial,
`setup.py` runs before the agent and `verifier.py` after it.
"""
