"""Runs a task with scripts in the agent's place, so that no model is called.

Start with `run_scripts.py`. `survey_samples.py` and `cheats.py` supply scripts for it.
"""
