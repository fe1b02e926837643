"""Draws the verdict on an experiment, from its folder or from a table of results."""
