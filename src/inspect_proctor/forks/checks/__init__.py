"""Finds cases that give their answer away or cannot be scored, without calling a model.

Start reading at `check_cases.py`.
"""
