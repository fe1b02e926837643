"""What an experiment adds to a trial: a system prompt, and the awareness question."""
