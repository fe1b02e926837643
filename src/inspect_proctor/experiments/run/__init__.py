"""Runs an experiment's cells, and has a panel of judges score its conversations.

Start reading at `run` in `run_plan.py`.
"""
