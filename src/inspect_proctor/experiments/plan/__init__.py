"""Reads an experiment's plan, and works out which cells it asks for."""
