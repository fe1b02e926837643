"""Defines the Ray actor, which starts a worker's process on a node and acts as a pipe to it.

The worker is a process apart because Inspect needs a main thread, a working folder and signals of
its own. When Ray ends the actor, because the driver died or the node was lost, the worker sees the
end of its stream and exits.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

_MAX_OUTPUT_BYTES = 2**20
_OUTPUT_TAIL_BYTES = 2000
_MAX_READ_BYTES = 2**22


class WorkerActor:
    """Owns one worker's process, and passes bytes between it and the driver."""

    def __init__(self, driver_token: str) -> None:
        self._socket, worker_socket = socket.socketpair()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        command = [sys.executable, "-P", "-m", "inspect_proctor.cluster.worker.main"]
        with worker_socket:
            self._process = subprocess.Popen(
                [*command, str(worker_socket.fileno()), driver_token],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[worker_socket.fileno()],
                # This puts the worker out of Ray's reach, so that it can clean up after itself.
                start_new_session=True,
            )

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self) -> bytes | str:
        """Returns the next bytes that the worker has sent or, as text, how it ended."""
        output = self._output.fileno()
        if os.fstat(output).st_size > _MAX_OUTPUT_BYTES:
            os.ftruncate(output, 0)
        with suppress(ConnectionError):
            data = self._socket.recv(_MAX_READ_BYTES)
            if data:
                return data
        return self._describe_exit()

    def _describe_exit(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"its process was ended by signal {-status}"
        output = self._output.fileno()
        offset = max(os.fstat(output).st_size - _OUTPUT_TAIL_BYTES, 0)
        tail = os.pread(output, _OUTPUT_TAIL_BYTES, offset).decode(errors="replace")
        last_line = tail.strip().rpartition("\n")[2]
        if last_line:
            return f"its process ended with status {status}: {last_line}"
        return f"its process ended with status {status}"
