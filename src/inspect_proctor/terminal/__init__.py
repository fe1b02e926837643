"""Lays out text for a terminal, and keeps untrusted text from controlling it."""
