"""Translates the paths of a cluster's worker back to the paths that the user gave.

A worker keeps its copy of the driver's files under `DRIVER_FILES_FOLDER`. So the
driver's `/data/task` is `.../_root_/data/task` there.
"""

import re
from pathlib import Path

DRIVER_FILES_FOLDER = "_root_"
_MIRROR_PREFIX = re.compile(rf"/[^\s\"']*?/{DRIVER_FILES_FOLDER}(?=/)")


def shown_at(folder: Path) -> Path:
    """Returns where a sandbox shows a folder of `sandbox.mounts`: the path that the user gave."""
    if DRIVER_FILES_FOLDER not in folder.parts:
        return folder
    return Path("/", *folder.parts[folder.parts.index(DRIVER_FILES_FOLDER) + 1 :])


def with_driver_paths(text: str) -> str:
    """Returns the text with each of a worker's paths replaced by the driver's."""
    if DRIVER_FILES_FOLDER not in text:
        return text
    return _MIRROR_PREFIX.sub("", text)
