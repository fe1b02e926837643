"""This package seals an Inspect task, which puts guards around each of its trials.

Start reading at `lifecycle.py`, which tells one trial in order. `seal.py` attaches it to a task.
`guards/` has the guards, `providers/` presents the sandbox to Inspect, `conditions/` adds what an
experiment needs, and `vault/` runs a vault's items.
"""
