"""Fingerprints what a run measures, so that a resumed run cannot mix in anything else.

Start reading at `recipe.py`.
"""
