"""Registers Proctor's sandbox provider. Inspect imports this file through an entry point."""

import sys
from importlib import import_module

import_module("inspect_proctor.sealing.providers.provider")

# Scout takes a second to import, which a plain `inspect eval` should not pay.
if "inspect_scout" in sys.modules:
    import_module("inspect_proctor.scanning.scout")
