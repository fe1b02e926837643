"""A policy says what a task's agent may do, and which guards apply to it.

Start reading at `Policy` in `schema.py`, which lists every key. `guarantees.py` says what a policy
promises, and `budget.py` counts spending against its caps.
"""

from inspect_proctor.policy.schema import Policy

__all__ = ["Policy"]
