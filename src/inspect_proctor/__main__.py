"""Runs the `proctor` command as `python -m inspect_proctor`."""

from inspect_proctor.cli.app import main

main()
