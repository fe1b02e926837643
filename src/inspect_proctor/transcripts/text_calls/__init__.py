"""Reads the tool calls and reasoning that a model wrote as plain text."""
