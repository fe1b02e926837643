"""A vault on disk: its encrypted file, its keys and its records of use."""
