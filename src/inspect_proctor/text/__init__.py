"""Extracts text from untrusted bytes, and normalises and indexes it for matching.

Start with `extract.py`, which unpacks bytes within limits of size, depth and CPU time. The censor
matches the result with `normalize.py`, `phrases.py` and `ngrams.py`.
"""
