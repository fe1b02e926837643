"""The driver: it gives trials to workers, and records their results in the run folder."""
