"""Temporary folders, and a label for Docker's objects, that do not outlast a killed harness."""

import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inspect_proctor.errors import MachineError, describe
from inspect_proctor.sandbox.programs import sweeper

LABEL = "proctor.harness"


@contextmanager
def writing() -> Iterator[None]:
    """For work in a temporary folder, whose failure is the machine's."""
    try:
        yield
    except OSError as error:
        raise failure(error) from error


def failure(error: OSError) -> MachineError:
    return MachineError(
        f"Cannot write to the temporary folder: {describe(error)}. "
        "Make room there, or name another in TMPDIR."
    )


class Scratch:
    """Nothing is made or started until it is first used."""

    def __init__(self) -> None:
        self._id = secrets.token_hex(12)
        self._started: tuple[str, subprocess.Popen[bytes]] | None = None

    def new_folder(self) -> Path:
        with writing():
            return Path(tempfile.mkdtemp(prefix="", dir=self._start()[0]))

    def labels(self) -> dict[str, str]:
        """What bears these in Docker is removed if the harness ends before `close`."""
        with writing():
            _tell(self._start()[1], sweeper.BUSY)
        return {LABEL: self._id}

    def close(self) -> None:
        started, self._started = self._started, None
        if started:
            folder, process = started
            with suppress(OSError):
                _tell(process, sweeper.DONE)
            process.communicate()
            shutil.rmtree(folder, ignore_errors=True)

    def _start(self) -> tuple[str, subprocess.Popen[bytes]]:
        if self._started is None:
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
            self._started = folder, process
        return self._started


def _tell(process: subprocess.Popen[bytes], state: bytes) -> None:
    assert process.stdin is not None
    process.stdin.write(state)
