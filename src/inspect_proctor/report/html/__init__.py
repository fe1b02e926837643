"""Builds the HTML pages from the templates in `templates/`.

Start with `run_page.py`, the page of one run. `page_data.py` chooses the data that it embeds, and
`page.py` is the frame that it shares with the pages of experiments and forks.
"""
