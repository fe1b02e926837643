"""Tells a full disk of the harness from one in a sandbox, and names it."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from inspect_proctor.errors import MachineError
from inspect_proctor.results.stored.records import Try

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


def unless_full(result: Try, logs: Path) -> tuple[Try, MachineError | None]:
    """A try that failed for the harness's full disk is only interrupted. So would the rest fail."""
    has_failed = result.outcome in ("infrastructure", "void")
    if full := full_disk(result.cause, logs) if has_failed else None:
        return result.model_copy(update={"outcome": "interrupted"}), full
    return result, None
