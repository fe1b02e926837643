"""Serves the gateway by itself on loopback, for harnesses other than Inspect."""

import asyncio
import resource
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import uvloop

from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.gateway.gateway import Gateway
from inspect_proctor.gateway.http_types import Refusal, RequestLogEntry
from inspect_proctor.gateway.policy_outputs import check_policy_outputs
from inspect_proctor.gateway.proxy.server import Proxy
from inspect_proctor.leaks.censor import Censor, SampleGold
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.leaks.run_gold import RunGold
from inspect_proctor.leaks.trial_filter import CaughtText, TrialFilter
from inspect_proctor.policy import Policy
from inspect_proctor.policy.budget import RUN_SECTION, TRIAL_SECTION, Meter

Record = Callable[[dict[str, object]], None]

_UNNAMED = "unnamed"


class StandaloneProxy:
    """Serves a proxy under a policy. A client gives its trial's name as its proxy user name."""

    def __init__(
        self,
        policy: Policy,
        port: int,
        record: Record,
        publish: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Listens on `port`, or on any free port if it is 0.

        `record` gets each request and finding. `publish` gets the certificate once the port is
        ours, and before a client can connect.
        """
        if not policy.network.is_open:
            raise InputError("The policy allows no host. Name some in network.allow.")
        check_policy_outputs(policy, private=False)
        self.policy = policy
        self.record = record
        self.gateway = Gateway(policy.network)
        self.censor = Censor(RunGold(policy.leaks), SampleGold())
        self.queries = QueryStore(f"begun {_now()}", policy.leaks.queries)
        self.queries.open()
        self._run_meter = Meter(policy.budget.run, RUN_SECTION)
        self._trial_meters: dict[str, Meter] = {}
        self.failure: ProctorError | None = None
        self.ended = asyncio.Event()
        self._listener = socket.socket()
        try:
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._listener.bind(("127.0.0.1", port))
            publish(self.gateway.authority.certificate)
            self._listener.listen(1024)
        except OSError as error:
            self._listener.close()
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another."
            ) from error
        self.port: int = self._listener.getsockname()[1]

    def charge(self, trial: str, key: str, amount: int) -> None:
        """Counts against the trial's budget and then the run's, or raises `Refusal`."""
        meters = [self._run_meter]
        # Clients choose their names, so a trial's meter is kept only where a cap needs it.
        if getattr(self.policy.budget, key) is not None:
            if trial not in self._trial_meters:
                self._trial_meters[trial] = Meter(self.policy.budget, TRIAL_SECTION)
            meters.insert(0, self._trial_meters[trial])
        for meter in meters:
            meter.add(**{key: amount})
            if meter.left(key) < 0:
                raise Refusal(f"{meter.section}.{key} is spent")

    async def serve(self) -> None:
        """Serves until `ended` is set. Raises `ProctorError` if a guard failed."""
        clients = lru_cache(maxsize=1024)(lambda user: _Client(self, user or _UNNAMED))
        proxy = Proxy(self.gateway, self._listener, clients, connections=900, requests=256)
        try:
            await self.ended.wait()
        finally:
            await proxy.close()
            await self.gateway.close()
        if self.failure:
            raise self.failure

    def serve_until_signalled(self, ready: Callable[[], None]) -> None:
        """Serves until SIGINT or SIGTERM. It calls `ready` once those are handled."""

        async def main() -> None:
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(signal_number, self.ended.set)
            ready()
            await self.serve()

        # Each client and each site takes a descriptor, and the usual limit is 1,024.
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        uvloop.run(main())


class _Client:
    """This is the `GatewayTrial` for all requests that come under one trial's name."""

    def __init__(self, server: StandaloneProxy, name: str) -> None:
        self.name = name
        self.trial_filter = TrialFilter(name, server.policy.leaks, server.censor, server.queries)
        self._server = server

    def admit(self, url: object = None) -> None:
        self._server.charge(self.name, "requests", 1)

    def download(self, size: int) -> None:
        self._server.charge(self.name, "download", size)

    def log(self, entry: RequestLogEntry) -> None:
        self._server.record({"format": 1, "time": _now(), **entry.as_json()})

    def caught(self, catches: Sequence[CaughtText]) -> None:
        for catch in catches:
            found = {"finding": catch.finding.model_dump(), "text": catch.text}
            self._server.record({"format": 1, "time": _now(), "trial": self.name, **found})

    def broke(self, error: Exception) -> None:
        if isinstance(error, ProctorError):
            self._server.failure = error
        else:
            self._server.failure = MachineError(f"The gateway failed: {describe(error)}.")
        self._server.ended.set()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
