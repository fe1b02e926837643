"""Makes new items for each run, from a generator and a seed.

Start with `make_items.py`. It runs `process.py` as a program, which calls the generator.
"""
