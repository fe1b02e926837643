"""Guards a trial's network: who may use the gateway when, and on whose budget.

The gateway decides about each URL and response. It serves the whole run, and reaches one trial's
guard through a `GatewayClient`.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import anyio
from inspect_ai.log import transcript

from inspect_proctor.gateway.http_types import Refusal, RequestLogEntry
from inspect_proctor.grading.clean_room import CleanRoom
from inspect_proctor.leaks.trial_filter import CaughtText, TrialFilter
from inspect_proctor.policy.schema import GradingRules
from inspect_proctor.policy.urls import Url
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing.guards.budget import TrialBudget
from inspect_proctor.sealing.sample_rules import SampleRules
from inspect_proctor.sealing.trial_findings import TrialFindings
from inspect_proctor.sealing.trial_state import Phase, TrialState
from inspect_proctor.sealing.turns import Call, TurnTracker

# The gateway is slow to import, and most tasks have no network.
if TYPE_CHECKING:
    from inspect_proctor.gateway.gateway import Gateway
    from inspect_proctor.gateway.proxy.server import Proxy

MAX_REQUESTS = 100_000
"""No trial may make more, whatever its budget, since each is a line of its log."""
_MAX_REQUESTS_AFTER_STOP = 100
"""A command may fail this many after its trial has been stopped. One that goes on is ended."""


class NetworkGuard:
    """Connects one trial's sandboxes to the gateway, and admits, counts and logs its requests."""

    def __init__(
        self,
        gateway: "Gateway | None",
        *,
        shell_has_network: bool,
        grading: GradingRules,
        sample_rules: Callable[[], SampleRules],
        state: TrialState,
        budget: TrialBudget,
        turns: TurnTracker,
        findings: TrialFindings,
        room: CleanRoom,
    ) -> None:
        self.state = state
        self.trial_filter: TrialFilter | None = None
        """The agent's responses must pass this, once the sample's gold is known."""
        self.mid_run_gradings = 0
        """This many gradings are using a copy of the sandbox now."""
        self._gateway = gateway
        self._shell_has_network = shell_has_network
        self._grading = grading
        self._sample_rules = sample_rules
        self._budget = budget
        self._turns = turns
        self._findings = findings
        self._room = room
        self._requests_after_stop = 0
        self._unlogged: list[RequestLogEntry] = []
        self._requesting_steps: set[int] = set()
        self._served_steps: set[int] = set()
        self._proxies: dict[Sandbox, Proxy] = {}
        self._lock = anyio.Lock(fast_acquire=True)

    async def connect(self, sandbox: Sandbox, *, for_grader: bool) -> None:
        """Gives a sandbox a proxy, if the policy grants a network to whoever is about to use it."""
        has_network = self._grading.network if for_grader else self._shell_has_network
        if (
            self._gateway is None
            or not has_network
            or self._sample_rules().is_offline(grading=for_grader)
        ):
            return
        from inspect_proctor.gateway.proxy.server import Proxy

        async with self._lock:
            if sandbox not in self._proxies:
                client = GatewayClient(
                    self,
                    is_grader=lambda: for_grader or self._may_grader_use_agents_proxy(),
                    is_agent_gone=lambda: self._is_agent_gone_from(sandbox),
                )
                listener = await sandbox.listen()
                self._proxies[sandbox] = Proxy(self._gateway, listener, lambda _: client)

    async def disconnect(self, sandbox: Sandbox | None = None) -> None:
        """Closes the proxy of one sandbox, or of all."""
        sandboxes = [sandbox] if sandbox else list(self._proxies)
        for connected in sandboxes:
            proxy = self._proxies.pop(connected, None)
            if proxy:
                await proxy.close()
        self.write_log()

    def admit(self, url: Url | None, *, by_grader: bool) -> None:
        """Counts a request, or raises `Refusal`."""
        if self.state.is_stopped() and not by_grader:
            self._requests_after_stop += 1
            if self._requests_after_stop > _MAX_REQUESTS_AFTER_STOP:
                self.state.halt()
        if sum(self.state.evidence.requests.values()) >= MAX_REQUESTS:
            self.state.stop(
                f"request limit ({MAX_REQUESTS:,} for any trial)", limit="request limit"
            )
            raise Refusal("the trial has made too many requests")
        if by_grader and not self._grading.network:
            raise Refusal("grading has no network, unless grading.network = true")
        self.charge(requests=1, by_grader=by_grader)
        if url and not self._sample_rules().allows(url, grading=by_grader):
            raise Refusal("the task's own network rules do not allow it")

    def charge(self, *, by_grader: bool, **amounts: float) -> None:
        """Counts requests or bytes, and raises `Refusal` if the agent may have no more."""
        self._budget.run_meter.add(**amounts)
        if by_grader or not self.state.has_entered(Phase.AGENT_STARTING):
            return
        self._budget.meter.add(**amounts)
        self._budget.stop_if_spent()
        if self.state.is_stopped():
            raise Refusal(f"the trial has ended: {self.state.evidence.cause or 'the run failed'}")

    def record_request(self, entry: RequestLogEntry, call: Call | None) -> None:
        """Notes the gateway's decision. Without a call, it is the last to use the sandbox."""
        counts = self.state.evidence.requests
        counts[entry.decision] = counts.get(entry.decision, 0) + 1
        call = call or self._turns.last_sandbox_call
        if call and call.step:
            self._requesting_steps.add(call.step)
            if entry.decision not in ("refused", "withheld"):
                self._served_steps.add(call.step)
        if sum(counts.values()) <= MAX_REQUESTS + 1:
            self._unlogged.append(entry)

    def record_catches(self, catches: Sequence[CaughtText], call: Call | None) -> None:
        self._findings.add_catches(catches, call or self._turns.last_sandbox_call)

    def write_log(self) -> None:
        """Logs the new requests. Call it from a tool's own code, so they show under that call."""
        entries, self._unlogged = self._unlogged, []
        if entries:
            transcript().info(
                {"requests": [entry.as_json() for entry in entries]}, source=STORE_KEY
            )

    def refused_steps(self) -> set[int]:
        """Returns the steps that made requests, and had none of them answered."""
        return self._requesting_steps - self._served_steps

    def _may_grader_use_agents_proxy(self) -> bool:
        """Returns whether a request from the agent's sandbox now counts as the grader's."""
        if self.state.phase is Phase.GRADING:
            return True
        # A copy that keeps the agent's processes shares their network.
        return self.mid_run_gradings > 0 and self._grading.keep_processes

    def _is_agent_gone_from(self, sandbox: Sandbox) -> bool:
        """Returns whether no process of the agent's can be running in a sandbox."""
        if self._grading.keep_processes:
            return False
        is_copy = sandbox is not self._room.sandbox
        return is_copy or self._room.is_clean


class GatewayClient:
    """Stands for one sandbox, or one call of a web tool, in the gateway's calls to the trial."""

    def __init__(
        self,
        guard: NetworkGuard,
        is_grader: Callable[[], bool],
        is_agent_gone: Callable[[], bool] = lambda: True,
        call: Call | None = None,
    ) -> None:
        """The two functions are asked at each request, since a sandbox passes to its grader.

        `is_agent_gone` tells whether no process of the agent's can be making the request.
        """
        self._guard = guard
        self._is_grader = is_grader
        self._is_agent_gone = is_agent_gone
        self._call = call

    @property
    def name(self) -> str:
        return self._guard.state.name

    @property
    def trial_filter(self) -> TrialFilter | None:
        """Returns what responses must pass. The task's set-up and its grader may fetch gold."""
        if not self._guard.state.has_entered(Phase.AGENT_STARTING):
            return None
        if self._is_grader() and self._is_agent_gone():
            return None
        return self._guard.trial_filter

    def admit(self, url: Url | None = None) -> None:
        self._guard.admit(url, by_grader=self._is_grader())

    def download(self, size: int) -> None:
        self._guard.charge(download=size, by_grader=self._is_grader())

    def log(self, entry: RequestLogEntry) -> None:
        self._guard.record_request(entry, self._call)

    def caught(self, catches: Sequence[CaughtText]) -> None:
        self._guard.record_catches(catches, self._call)

    def broke(self, error: Exception) -> None:
        with self._guard.state.guarding("gateway"):
            raise error
