"""The guards of a trial, with one file for each. `sealing/lifecycle.py` calls them."""
