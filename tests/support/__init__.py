"""This package holds what tests in several folders share, and has no tests of its own.

Start with `scripted.py`, which has the scripted models and small tasks that most tests use.
The shared fixtures are in `tests/conftest.py`.
"""
