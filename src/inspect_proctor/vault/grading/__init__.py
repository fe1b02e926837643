"""Holds the rules by which `vault_scorer` asks for an answer, reads it and grades it.

Start with `answers.py`. The scorer itself, which needs Inspect, is `sealing/vault/scorer.py`.
"""
