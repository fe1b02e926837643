"""Finds the trials that failed for one shared reason, such as an outage. Start with `groups.py`."""
