"""This package runs and resumes sealed tasks. Start reading at `launch.py`."""
