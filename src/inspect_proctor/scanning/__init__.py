"""Runs the detector, and a model judge if asked, over anyone's transcripts.

Start with `scan.py`, which finds the files with `find_files.py` and scans them with `examine.py`.
`batches.py` and `parallel.py` spread that work over processes, and `judge.py` adds the judge.
"""
