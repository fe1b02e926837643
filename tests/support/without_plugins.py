"""`python without_plugins.py ARGS` is `proctor ARGS`, without the plug-ins of other packages.

Inspect imports every installed plug-in, and the development dependencies have some that take
several times as long to load as Inspect itself. Importing this module hides them in this process.
"""

import importlib.metadata

_all_entry_points = importlib.metadata.entry_points


def entry_points(**selection):
    found = _all_entry_points(**selection)
    if selection.get("group") == "inspect_ai":
        return found.select(name="inspect_proctor")
    return found


importlib.metadata.entry_points = entry_points

if __name__ == "__main__":
    import sys

    from inspect_proctor.cli.app import main

    del sys.path[0]  # Otherwise a task's `import scripted` would find this folder's.
    main()
