"""A worker's line to the driver."""

import os
import signal
import socket
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.protocol import Answer, Learned, Question, Report, Share, Stop
from inspect_proctor.leaks.query_store import Asked, QueryStore


class DriverConnection:
    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)
        self._socket.set_inheritable(False)
        self._sending, self._asking = threading.Lock(), threading.Lock()
        self._answers: SimpleQueue[object] = SimpleQueue()
        self.shares: SimpleQueue[Share] = SimpleQueue()
        self._queries: dict[Path, QueryStore] = {}
        self._send(protocol.build())
        for work in (self._listen, self._beat):
            threading.Thread(target=work, daemon=True).start()

    def tell(self, report: Report) -> None:
        self._send(report)

    def ask(self, question: Question) -> Any:
        """Blocks, as a guard's check does, so that nothing happens before the driver agrees."""
        with self._asking:
            self._send(question)
            return self._answers.get()

    def queries(self, file: Path) -> QueryStore:
        """The driver tells all of a file's queries again after it has told of another file."""
        if file not in self._queries:
            self._queries = {file: _SharedQueries(self)}
        return self._queries[file]

    def _send(self, message: object) -> None:
        data = protocol.framed(message)
        with self._sending:
            try:
                self._socket.sendall(data)
            except OSError:
                os._exit(0)

    def _listen(self) -> None:
        frames = protocol.Frames()
        try:
            while data := self._socket.recv(2**20):
                for message in frames.feed(data):
                    self._hear(message)
        finally:
            # Nothing that it does can count any more. Its sandboxes end with it.
            os._exit(0)

    def _hear(self, message: object) -> None:
        match message:
            case Answer():
                self._answers.put(message.value)
            case Share():
                self.shares.put(message)
            case Learned():
                known = self.queries(message.file)
                for each in message.queries:
                    known.learn(each)
            case Stop():
                os.kill(os.getpid(), signal.SIGINT)

    def _beat(self) -> None:
        while True:
            time.sleep(protocol.BEAT_SECONDS)
            self._send(None)


class _SharedQueries(QueryStore):
    def __init__(self, uplink: DriverConnection) -> None:
        super().__init__("")
        self._uplink = uplink

    def _open(self) -> bytes:
        key: bytes = self._uplink.ask(protocol.QueriesKey())
        return key

    def _store(self, asked: Asked) -> None:
        self._uplink.tell(asked)
