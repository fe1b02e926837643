"""Reads and writes files: text, compression and the common formats, each within a size limit.

Start with `read.py` and `write.py`. `destinations.py` decides where a command may write, and
`stored.py` has what run folders and experiment folders share.
"""
