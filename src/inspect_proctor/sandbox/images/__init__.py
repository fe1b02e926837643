"""Runs a task's container image in the namespace sandbox, with no container engine.

Start with `factory.py`. An image comes from Docker (`docker.py`) or from a folder or tar file
(`archives.py`). `prepare_image.py` unpacks it once into the cache (`cache.py`), and each run lays
its own files over it (`overlay.py`).
"""
