"""Holds the guards of a trial. Start at `sealing/lifecycle.py`, which calls them in order."""
