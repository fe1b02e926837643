"""Reads the answer in a reply to a vault's item."""
