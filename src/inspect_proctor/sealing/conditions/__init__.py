"""Adds what an experiment needs to a trial: a condition's prompt, and the awareness question.

Start reading at `attach` in `ask_awareness.py`.
"""
