"""Runs an experiment's cells, and has a panel of judges score its conversations."""
