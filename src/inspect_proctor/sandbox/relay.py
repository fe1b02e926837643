"""Brings a container's proxy connections out over `docker exec`.

That needs no route from the container to the host, so the container needs no network at all, and
the engine may be in a virtual machine.
"""

import asyncio
import shutil
import socket
import struct
from contextlib import suppress
from pathlib import Path

import anyio

from inspect_proctor.sandbox.channel import SandboxLostError

# Each reads its program from standard input, so that the process list shows none of it.
PROGRAMS = {
    "perl": (
        "relay.pl",
        ["-e", "sysread STDIN,$_,SIZE-length,length or exit while length()<SIZE;eval"],
    ),
    "python3": ("relay.py", ["-Ic", "import sys;exec(sys.stdin.buffer.read(SIZE))"]),
}
_HEAD = struct.Struct("!II")
_MAX_FRAME, _MAX_CONNECTIONS = 2**16, 512


class Relay:
    def __init__(self, folder: Path) -> None:
        """`folder` is for its socket, and goes with it."""
        self._folder = folder
        self._address = f"{self._folder}/socket"
        self.listener = socket.create_server(self._address, family=socket.AF_UNIX, backlog=1024)
        self._process: asyncio.subprocess.Process | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, container: str, program: str) -> tuple[int, str]:
        """Returns its port in the container, and its session there."""
        file, arguments = PROGRAMS[program]
        source = (Path(__file__).parent / "programs" / file).read_bytes()
        process = self._process = await asyncio.create_subprocess_exec(
            *("docker", "exec", "-i", container, program),
            *(each.replace("SIZE", str(len(source))) for each in arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        assert process.stdin and process.stdout
        self._inward, self._outward = process.stdin, process.stdout
        self._inward.write(source)
        try:
            port, session = (await asyncio.wait_for(self._outward.readline(), 120)).split()
        except (TimeoutError, ValueError):
            raise SandboxLostError("the sandbox cannot open its network") from None
        self._tasks.add(asyncio.create_task(self._carry_out()))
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

    async def _carry_out(self) -> None:
        """An agent can subvert the other end. All that it gains is the gateway."""
        peers: dict[int, asyncio.StreamWriter] = {}
        try:
            while True:
                number, size = _HEAD.unpack(await self._outward.readexactly(_HEAD.size))
                if size > _MAX_FRAME or len(peers) > _MAX_CONNECTIONS:
                    return
                data = await self._outward.readexactly(size)
                if data and number not in peers:
                    reader, peers[number] = await asyncio.open_unix_connection(self._address)
                    task = asyncio.create_task(self._carry_in(number, reader))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)
                if data:
                    peers[number].write(data)
                    if peers[number].transport.get_write_buffer_size() > 2**26:
                        peers[number].transport.abort()
                elif number in peers:
                    peers.pop(number).close()
        except (asyncio.IncompleteReadError, OSError):
            return
        finally:
            for peer in peers.values():
                peer.close()

    async def _carry_in(self, number: int, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await reader.read(_MAX_FRAME):
                self._inward.write(_HEAD.pack(number, len(data)) + data)
                await self._inward.drain()
        self._inward.write(_HEAD.pack(number, 0))
