"""Defines the `proctor` command. Start with `app.py`, which lists the commands.

Each command is in the file of its name, where it parses its flags, calls the work and prints the
result. It imports that work only when it is called, so that `--help` stays fast.
"""
