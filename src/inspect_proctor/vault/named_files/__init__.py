"""Takes the files that an item names into the vault, and writes them out for a run."""
