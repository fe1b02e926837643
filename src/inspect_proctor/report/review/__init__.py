"""Lists a run's findings, and takes a reviewer's verdicts on them, for `proctor review`.

Start with `select.py`, which turns flags into reviews. `session.py` asks for verdicts one by one,
and `views.py` prints the findings.
"""
