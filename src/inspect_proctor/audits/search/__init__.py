"""Searches files, archives, git objects and images for a sample's gold.

Start with `gold_patterns.py`, which says what is looked for, and then read `search_files.py`.
"""
