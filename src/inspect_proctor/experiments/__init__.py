"""Experiments measure whether a condition changes what models do, by more than a repeat does.

Start reading at `run/run_plan.py`, which tells an experiment in order. `plan/` reads the plan and
lists its cells, `run/` runs them and has them judged, `analysis/` draws the verdict, and `views/`
shows it. Neither `analysis/` nor `views/` loads Inspect.
"""
