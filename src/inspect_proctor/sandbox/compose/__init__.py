"""Reads a task's Compose file, and makes it keep the policy."""
