"""Connects a worker to its driver, over the socket that the worker was started with."""

import os
import signal
import socket
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.protocol import Answer, NewQueries, Question, Report, Share, Stop
from inspect_proctor.leaks.query_store import QueryStore, StoredQuery

_MAX_READ_BYTES = 2**20


class DriverConnection:
    """Sends questions, reports and heartbeats. It ends the process when the driver is gone."""

    def __init__(self, socket_fd: int) -> None:
        self.shares: SimpleQueue[Share] = SimpleQueue()
        self._socket = socket.socket(fileno=socket_fd)
        self._socket.set_inheritable(False)
        self._send_lock = threading.Lock()
        self._question_lock = threading.Lock()
        self._answers: SimpleQueue[object] = SimpleQueue()
        self._query_stores: dict[Path, QueryStore] = {}
        self._send(protocol.versions())
        threading.Thread(target=self._receive_messages, daemon=True).start()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def tell(self, report: Report) -> None:
        """Sends a report, and does not wait for the driver."""
        self._send(report)

    def ask(self, question: Question) -> Any:
        """Returns the answer. It blocks, as a guard does, so nothing happens without the driver."""
        with self._question_lock:
            self._send(question)
            return self._answers.get()

    def query_store(self, file: Path) -> QueryStore:
        """Returns this worker's copy of the queries that the driver keeps in a file."""
        if file not in self._query_stores:
            # Only the latest file's are kept. After another file, the driver sends all again.
            self._query_stores = {file: _RemoteQueryStore(self)}
        return self._query_stores[file]

    def _send(self, message: object) -> None:
        data = protocol.encode(message)
        with self._send_lock:
            try:
                self._socket.sendall(data)
            except OSError:
                os._exit(0)

    def _receive_messages(self) -> None:
        decoder = protocol.MessageDecoder()
        try:
            while data := self._socket.recv(_MAX_READ_BYTES):
                for message in decoder.feed(data):
                    self._on_message(message)
        finally:
            # Nothing that this worker does can count any more. Its sandboxes end with it.
            os._exit(0)

    def _on_message(self, message: object) -> None:
        match message:
            case Answer():
                self._answers.put(message.value)
            case Share():
                self.shares.put(message)
            case NewQueries():
                store = self.query_store(message.file)
                for query in message.queries:
                    store.learn(query)
            case Stop():
                os.kill(os.getpid(), signal.SIGINT)

    def _send_heartbeats(self) -> None:
        while True:
            time.sleep(protocol.HEARTBEAT_SECONDS)
            self._send(None)


class _RemoteQueryStore(QueryStore):
    """Gets its key from the driver, and sends each new query there instead of to a file."""

    def __init__(self, driver: DriverConnection) -> None:
        super().__init__("")
        self._driver = driver

    def _open(self) -> bytes:
        key: bytes = self._driver.ask(protocol.FetchQueriesKey())
        return key

    def _store(self, asked: StoredQuery) -> None:
        self._driver.tell(asked)
