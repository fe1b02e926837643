"""Shows what the vault's commands did, and the scores on a vault's splits."""
