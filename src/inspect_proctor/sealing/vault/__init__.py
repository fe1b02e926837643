"""Brings a vault's items into an Inspect task, grades them and records their use."""
