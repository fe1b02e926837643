"""Implements `proctor demo`: scripted agents cheat on two small tasks, unguarded and sealed.

Start with `compare` in `run_coding.py`. The `coding_` files hold one task and its agents, and the
`web_` files the other.
"""
