"""Presents each case to a candidate, and reads its answers."""
