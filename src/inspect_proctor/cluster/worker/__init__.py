"""A worker runs the trials that the driver gives it, and stores no result itself.

Start reading at `main.py`.
"""
