"""Loads a run from its folder, from Inspect's logs or from a table of scores."""
