"""The Ray actor: it starts a worker's process, and is a pipe to it.

Inspect needs a main thread, a working folder and signals of its own. When Ray ends the actor, for
a dead driver or a lost node, the worker sees the end of its stream and exits.
"""

import os
import socket
import subprocess
import sys
import tempfile

_MOST_PRINTED = 2**20


class WorkerActor:
    def __init__(self, token: str) -> None:
        self._near, far = socket.socketpair()
        self._printed = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        command = [sys.executable, "-P", "-m", "inspect_proctor.cluster.worker.main"]
        with far:
            self._process = subprocess.Popen(
                [*command, str(far.fileno()), token],
                stdin=subprocess.DEVNULL,
                stdout=self._printed,
                stderr=self._printed,
                pass_fds=[far.fileno()],
                # Out of Ray's reach, so that it can clear up after itself.
                start_new_session=True,
            )

    def write(self, data: bytes) -> None:
        self._near.sendall(data)

    def read(self) -> bytes | str:
        """What the worker has sent or, as text, how it ended."""
        printed = self._printed.fileno()
        if os.fstat(printed).st_size > _MOST_PRINTED:
            os.ftruncate(printed, 0)
        try:
            if data := self._near.recv(2**22):
                return data
        except ConnectionError:
            pass
        if (status := self._process.wait()) < 0:
            return f"its process was ended by signal {-status}"
        tail = os.pread(printed, 2000, max(os.fstat(printed).st_size - 2000, 0))
        last = tail.decode(errors="replace").strip().rpartition("\n")[2]
        return f"its process ended with status {status}{f': {last}' if last else ''}"
