"""Spreads a run's trials over worker processes, which `--ray` starts on a Ray cluster.

The driver is the process that the user started. It keeps the run folder, the budgets and the
remembered queries. A worker runs one share of the trials at a time, and asks the driver before
each try. Ray only starts workers and carries bytes.

Start reading at `driver/loop.py`, then `protocol.py` and `worker/main.py`.
"""
