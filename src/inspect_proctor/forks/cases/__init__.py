"""Reads fork cases from files, vaults and transcripts."""
