"""Implements `proctor audit` and `proctor init`, which examine a task without calling a model.

Start with `audit.py`, which runs the `checks/` in order. They run the task through `scripted/`, and
look for its gold through `search/`. `starter_policy.py` is `proctor init`.
"""
