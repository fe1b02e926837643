"""Searches files, archives, git objects and images for a sample's gold."""
