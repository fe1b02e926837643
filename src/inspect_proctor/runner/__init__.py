"""Runs and resumes sealed tasks. `launch.py` tells a run from start to end."""
