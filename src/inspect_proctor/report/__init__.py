"""Shows results: in a terminal, and as HTML, Markdown and CSV. Nothing here imports Inspect.

Start with `open_report.py`, which loads a run, and `sentences.py`, which holds the wording that
all views share. `terminal.py` is the summary that `proctor run` and `proctor report` print.
"""
