"""Tells a full disk of the harness from one in a sandbox, and names it."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from inspect_proctor.errors import MachineError

FULL = re.compile("No space left on device|disk is full|disk I/O error")
_LITTLE = 16 * 2**20


def full_disk(error: str | None, logs: Path) -> MachineError | None:
    """Where an error speaks of a full disk, and one that Inspect writes to has little left."""
    if FULL.search(error or ""):
        for folder in (logs, user_data_path("inspect_ai"), Path(tempfile.gettempdir())):
            with suppress(OSError):
                if shutil.disk_usage(folder).free < _LITTLE:
                    advice = "Free some, and run the same command to resume."
                    return MachineError(f"{folder}: No space left on device. {advice}")
    return None
