"""Lists a run's findings, and takes a reviewer's verdicts on them."""
