"""Spreads a run's trials over a Ray cluster.

The driver keeps the run folder, the budgets and the memory of queries. A worker is a process that
runs a share of the trials, and asks the driver before each. Ray starts workers and carries bytes.
"""
