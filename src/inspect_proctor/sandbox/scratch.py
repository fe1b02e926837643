"""Provides temporary folders and Docker labels whose objects are removed even after a kill.

A separate process, `programs/sweeper.py`, waits for the harness to end and then removes them.
"""

import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import MachineError, describe
from inspect_proctor.sandbox.programs import sweeper

LABEL = "proctor.harness"


@contextmanager
def writing() -> Iterator[None]:
    """Turns an `OSError` during work in a temporary folder into a `MachineError`."""
    try:
        yield
    except OSError as error:
        raise failure(error) from error


def failure(error: OSError) -> MachineError:
    """Returns the error that tells the user that the temporary folder cannot be written to."""
    return MachineError(
        f"Cannot write to the temporary folder: {describe(error)}. "
        "Make room there, or name another in TMPDIR."
    )


class _Sweeper(NamedTuple):
    """A running sweeper process, and the folder that it will remove."""

    folder: str
    process: subprocess.Popen[bytes]

    def report(self, state: bytes) -> None:
        """Tells the process whether it would have to remove Docker's objects."""
        assert self.process.stdin is not None
        self.process.stdin.write(state)


class Scratch:
    """The temporary folders and Docker objects of one run. It starts nothing until it is used."""

    def __init__(self) -> None:
        self._id = secrets.token_hex(12)
        self._sweeper: _Sweeper | None = None

    def new_folder(self) -> Path:
        """Returns a new empty folder, which lasts until `close` or the end of the harness."""
        with writing():
            return Path(tempfile.mkdtemp(prefix="", dir=self._start_once().folder))

    def labels(self) -> dict[str, str]:
        """Returns labels whose Docker objects are removed if the harness ends before `close`."""
        with writing():
            self._start_once().report(sweeper.BUSY)
        return {LABEL: self._id}

    def close(self) -> None:
        """Removes the folders. The caller has removed its own Docker objects by now."""
        running = self._sweeper
        if running is None:
            return
        self._sweeper = None
        with suppress(OSError):
            running.report(sweeper.DONE)
        running.process.communicate()
        shutil.rmtree(running.folder, ignore_errors=True)

    def _start_once(self) -> _Sweeper:
        if self._sweeper is None:
            folder = tempfile.mkdtemp()
            process = subprocess.Popen(
                [sys.executable, "-ISB", sweeper.__file__, folder, f"{LABEL}={self._id}"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
            self._sweeper = _Sweeper(folder, process)
        return self._sweeper
