"""Reads an experiment's plan, and works out which cells it asks for.

Start reading at `schema.py`, which lists a plan's keys. `read_plan.py` reads the file, and
`load_tasks.py` opens its tasks to make the `Design` of `design.py`.
"""
