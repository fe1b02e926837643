"""Carries a container's proxy connections to the gateway, over the pipes of `docker exec`.

That needs no route from the container to the host, so the container needs no network at all, and
the engine may be in a virtual machine. The other end is `programs/relay.pl` or `programs/relay.py`,
whose first lines describe the frames.
"""

import asyncio
import shutil
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from inspect_proctor.sandbox.namespace.channel import SandboxLostError


class RelayProgram(NamedTuple):
    """The container's end of the relay, for one interpreter."""

    file: str
    arguments: list[str]
    """These make the interpreter run the first SIZE bytes of its standard input."""


# Each reads its program from standard input, so that the process list shows none of it.
PROGRAMS = {
    "perl": RelayProgram(
        "relay.pl",
        ["-e", "sysread STDIN,$_,SIZE-length,length or exit while length()<SIZE;eval"],
    ),
    "python3": RelayProgram("relay.py", ["-Ic", "import sys;exec(sys.stdin.buffer.read(SIZE))"]),
}
_FRAME_HEAD = struct.Struct("!II")
_MAX_FRAME_BYTES = 2**16
_MAX_UNSENT_BYTES = 2**26
_MAX_CONNECTIONS = 512
_START_TIMEOUT_SECONDS = 120


class Relay:
    """The host's end of the relay. The gateway's proxy accepts connections on `listener`."""

    def __init__(self, folder: Path) -> None:
        """Makes the listening socket in `folder`, which `close` removes."""
        self._folder = folder
        self._address = f"{self._folder}/socket"
        self.listener = socket.create_server(self._address, family=socket.AF_UNIX, backlog=1024)
        self._process: asyncio.subprocess.Process | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, container: str, program: str) -> tuple[int, str]:
        """Starts the other end with the interpreter `program`.

        Returns the port that it listens on in the container, and its session id there.
        """
        file, arguments = PROGRAMS[program]
        source = (Path(__file__).parents[1] / "programs" / file).read_bytes()
        process = await asyncio.create_subprocess_exec(
            *("docker", "exec", "-i", container, program),
            *(argument.replace("SIZE", str(len(source))) for argument in arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        self._process = process
        assert process.stdin and process.stdout
        self._to_container = process.stdin
        self._from_container = process.stdout
        self._to_container.write(source)
        try:
            line = await asyncio.wait_for(self._from_container.readline(), _START_TIMEOUT_SECONDS)
            port, session = line.split()
        except (TimeoutError, ValueError):
            raise SandboxLostError("the sandbox cannot open its network") from None
        self._tasks.add(asyncio.create_task(self._forward_from_container()))
        return int(port), session.decode()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*self._tasks, return_exceptions=True)
            if self._process and self._process.returncode is None:
                self._process.kill()
                await self._process.communicate()
        self.listener.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    async def _forward_from_container(self) -> None:
        """Passes each frame from the container to its connection to the gateway.

        An agent can subvert the other end, but all that it gains by that is the gateway.
        """
        connections: dict[int, asyncio.StreamWriter] = {}
        try:
            while True:
                head = await self._from_container.readexactly(_FRAME_HEAD.size)
                number, size = _FRAME_HEAD.unpack(head)
                if size > _MAX_FRAME_BYTES or len(connections) > _MAX_CONNECTIONS:
                    return
                data = await self._from_container.readexactly(size)
                if not data:
                    if number in connections:
                        connections.pop(number).close()
                    continue
                if number not in connections:
                    connections[number] = await self._connect(number)
                writer = connections[number]
                writer.write(data)
                if writer.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
                    writer.transport.abort()
        except (asyncio.IncompleteReadError, OSError):
            return
        finally:
            for writer in connections.values():
                writer.close()

    async def _connect(self, number: int) -> asyncio.StreamWriter:
        """Opens a connection to the gateway, and starts to forward its replies."""
        reader, writer = await asyncio.open_unix_connection(self._address)
        task = asyncio.create_task(self._forward_to_container(number, reader))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return writer

    async def _forward_to_container(self, number: int, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await reader.read(_MAX_FRAME_BYTES):
                self._to_container.write(_FRAME_HEAD.pack(number, len(data)) + data)
                await self._to_container.drain()
        self._to_container.write(_FRAME_HEAD.pack(number, 0))
