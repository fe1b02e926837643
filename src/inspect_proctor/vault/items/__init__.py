"""Adds, draws, rotates and exports a vault's items."""
