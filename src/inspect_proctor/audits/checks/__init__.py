"""The audit's checks, with one file for each."""
