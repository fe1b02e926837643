"""`python without_plugins.py ARGS` is `proctor ARGS`, without the plug-ins of other packages.

Inspect imports every installed plug-in, and the development dependencies have some that take
several times as long to load as Inspect itself.
"""

import importlib.metadata

_all = importlib.metadata.entry_points


def entry_points(**selection):
    found = _all(**selection)
    return found.select(name="inspect_proctor") if selection.get("group") == "inspect_ai" else found


importlib.metadata.entry_points = entry_points

if __name__ == "__main__":
    import sys

    from inspect_proctor.cli.app import main

    del sys.path[0]
    main()
