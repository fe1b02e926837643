"""Shows an experiment's result in a terminal, on a page or in public."""
