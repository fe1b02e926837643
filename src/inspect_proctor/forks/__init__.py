"""Runs decision forks: tests of an agent's next step, which do not show it the answer.

A case is one decision, with an observation and options. The candidate is the model, agent or
function that chooses. A presentation is one wording of a case, with its options in one order.

Start reading at `cases/case.py`, then `run/prompts.py` and `run/run_forks.py`. Only
`run/run_forks.py` and `run/task.py` load Inspect.
"""
