"""Reads fork cases from files, vaults and transcripts.

Start reading at `case.py`, then `read_cases.py`.
"""
