"""A worker of a cluster keeps the driver's files at their own paths, below a folder of one name."""

import re
from pathlib import Path

MIRROR = "_root_"
_BEFORE = re.compile(rf"/[^\s\"']*?/{MIRROR}(?=/)")


def shown_at(folder: Path) -> Path:
    """Where a sandbox shows a folder of `sandbox.mounts`: at the path that the user gave."""
    parts = folder.parts
    return Path("/", *parts[parts.index(MIRROR) + 1 :]) if MIRROR in parts else folder


def unmirrored(text: str) -> str:
    """With each path as the driver knows it."""
    return _BEFORE.sub("", text) if MIRROR in text else text
