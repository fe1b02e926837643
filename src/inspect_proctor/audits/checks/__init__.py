"""Holds the audit's checks, with one file for each. `audits/audit.py` calls them in order.

`blocking_guard.py` and `host_needs.py` are no checks: they explain a failure of `solvable.py`.
"""
