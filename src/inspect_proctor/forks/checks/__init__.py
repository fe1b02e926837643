"""Finds cases that give their answer away, without calling a model."""
