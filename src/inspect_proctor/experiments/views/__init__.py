"""Shows an experiment's result in a terminal, on a page or in public.

Start reading at `terminal.py`. The page is `report/html/templates/experiment.html`, and both take
their wording from `sentences.py`.
"""
