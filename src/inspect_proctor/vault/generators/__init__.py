"""Makes new items for each run, from a generator and a seed."""
