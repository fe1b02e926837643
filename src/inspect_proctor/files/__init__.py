"""Reads and writes files: text, compression and the common formats, each within a size limit."""
