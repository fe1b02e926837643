"""Searches a repository for what a vault keeps secret."""
