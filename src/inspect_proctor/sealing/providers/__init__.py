"""Presents a trial's sandbox to Inspect, whichever back end made it.

Start reading at `provider.py`. `factory.py` starts a sandbox on the back end that
`choose_backend.py` picks. Tools and scorers reach it through `namespace.py` or
`task_environment.py`, which both pass the guards in `guarded.py`.
"""
