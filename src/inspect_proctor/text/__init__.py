"""Extracts text from untrusted bytes, and normalises and indexes it for matching."""
