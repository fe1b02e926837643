"""Tells when an error comes from a full disk on this machine, and not from one in a sandbox."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from inspect_proctor.errors import MachineError
from inspect_proctor.results.stored.records import Try

DISK_FULL_WORDING = re.compile("No space left on device|disk is full|disk I/O error")
_MIN_FREE_BYTES = 16 * 2**20


def full_disk(error: str | None, logs: Path) -> MachineError | None:
    """Returns an error that names the full disk, if `error` was caused by one.

    The error must speak of a full disk, and a disk that Inspect writes to must have little left.
    """
    if not DISK_FULL_WORDING.search(error or ""):
        return None
    for folder in (logs, user_data_path("inspect_ai"), Path(tempfile.gettempdir())):
        with suppress(OSError):
            if shutil.disk_usage(folder).free < _MIN_FREE_BYTES:
                advice = "Free some, and run the same command to resume."
                return MachineError(f"{folder}: No space left on device. {advice}")
    return None


def interrupt_if_disk_full(result: Try, logs: Path) -> tuple[Try, MachineError | None]:
    """Returns the try, marked as interrupted if it failed because this machine's disk is full.

    In that case it also returns the error that ends the run, since the other trials would fail too.
    """
    if result.outcome not in ("infrastructure", "void"):
        return result, None
    error = full_disk(result.cause, logs)
    if error is None:
        return result, None
    return result.model_copy(update={"outcome": "interrupted"}), error
