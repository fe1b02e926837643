"""Presents each case to a candidate, and reads its answers.

Start reading at `run_forks.py`.
"""
