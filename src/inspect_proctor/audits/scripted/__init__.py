"""Runs a task with scripted commands in the agent's place, so that no model is called."""
