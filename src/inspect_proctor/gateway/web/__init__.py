"""Fetches pages and searches the web for the web tools, through the gateway."""
