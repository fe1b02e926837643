"""The driver gives trials to workers, and records their results in the run folder.

Start reading at `loop.py`. Only `ray_client.py` and `ray_actor.py` depend on Ray: the rest reaches
workers through the interface in `transport.py`.
"""
