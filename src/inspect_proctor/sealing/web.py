"""A trial's side of the gateway: who may use it when, its budgets, and its sandbox's proxy."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import anyio
from inspect_ai.log import transcript

from inspect_proctor.gateway.messages import Entry, Refusal
from inspect_proctor.leaks.screen import Catch, Screen
from inspect_proctor.policy.urls import Url
from inspect_proctor.results.records import STORE_KEY
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing.steps import Call

if TYPE_CHECKING:
    from inspect_proctor.gateway.proxy import Proxy
    from inspect_proctor.sealing.trial import Trial

MAX_REQUESTS = 100_000
"""For one trial, whatever its budget, since each is a line of its log."""
_LATE_REQUESTS = 100
"""A command may fail these after its trial has been stopped. One that goes on asking is ended."""


class Web:
    def __init__(self, trial: "Trial") -> None:
        self.trial = trial
        self.last_call: Call | None = None
        """The latest to use the sandbox, which its requests are put down to."""
        self.rehearsals = 0
        self.late_requests = 0
        self.unlogged: list[Entry] = []
        self.served: dict[int, bool] = {}
        """For each step that made requests, whether any was answered."""
        self._proxies: dict[Sandbox, Proxy] = {}
        self._lock = anyio.Lock(fast_acquire=True)

    async def connect(self, sandbox: Sandbox, *, for_grader: bool) -> None:
        """Give a sandbox its way out, if the policy grants one to who is about to use it."""
        trial, policy, gateway = self.trial, self.trial.run.policy, self.trial.run.gateway
        if gateway is None or not (policy.grading.network if for_grader else policy.network.shell):
            return
        if trial.terms.is_offline(grading=for_grader):
            return
        from inspect_proctor.gateway.proxy import Proxy

        def is_grading() -> bool:
            shared = self.rehearsals > 0 and policy.grading.keep_processes
            return for_grader or shared or not trial.solving

        def is_alone() -> bool:
            is_copy = sandbox is not trial.room.sandbox
            return not policy.grading.keep_processes and (is_copy or trial.room.is_clean)

        async with self._lock:
            if sandbox not in self._proxies:
                guest = Guest(self, is_grading, is_alone)
                self._proxies[sandbox] = Proxy(gateway, await sandbox.listen(), lambda _: guest)

    async def disconnect(self, sandbox: Sandbox | None = None) -> None:
        """One sandbox, or all."""
        for each in [sandbox] if sandbox else list(self._proxies):
            if proxy := self._proxies.pop(each, None):
                await proxy.close()
        self.write_log()

    def write_log(self) -> None:
        """Called from a tool's own code, so that the log shows the requests under that call."""
        entries, self.unlogged = self.unlogged, []
        if entries:
            transcript().info({"requests": [each.as_json() for each in entries]}, source=STORE_KEY)


class Guest:
    """The gateway's `Visitor` for one tool call or one sandbox."""

    def __init__(
        self,
        web: Web,
        is_grading: Callable[[], bool],
        is_alone: Callable[[], bool] = lambda: True,
        call: Call | None = None,
    ) -> None:
        """`is_alone` tells whether a grader's requests can only be its own."""
        self._web = web
        self._trial = web.trial
        self._is_grading = is_grading
        self._is_alone = is_alone
        self._call = call

    @property
    def name(self) -> str:
        return self._trial.name

    @property
    def screen(self) -> Screen | None:
        if not self._trial.agent_began or (self._is_grading() and self._is_alone()):
            return None
        return self._trial.screen

    def admit(self, url: Url | None = None) -> None:
        if self._trial.stopped and not self._is_grading():
            self._web.late_requests += 1
            if self._web.late_requests > _LATE_REQUESTS:
                self._trial.halted.set()
        if sum(self._trial.evidence.requests.values()) >= MAX_REQUESTS:
            self._trial.stop(f"request limit ({MAX_REQUESTS:,} for any trial)")
            raise Refusal("the trial has made too many requests")
        if self._is_grading() and not self._trial.run.policy.grading.network:
            raise Refusal("grading has no network, unless grading.network = true")
        self._spend(requests=1)
        if url and not self._trial.terms.allows(url, grading=self._is_grading()):
            raise Refusal("the task's own network rules do not allow it")

    def download(self, size: int) -> None:
        self._spend(download=size)

    def log(self, entry: Entry) -> None:
        counts = self._trial.evidence.requests
        counts[entry.decision] = counts.get(entry.decision, 0) + 1
        if (call := self._call or self._web.last_call) and call.step:
            served = entry.decision not in ("refused", "withheld")
            self._web.served[call.step] = served or self._web.served.get(call.step, False)
        if sum(counts.values()) <= MAX_REQUESTS + 1:
            self._web.unlogged.append(entry)

    def caught(self, catches: Sequence[Catch]) -> None:
        self._trial.add_catches(catches, self._call or self._web.last_call)

    def broke(self, error: Exception) -> None:
        with self._trial.guarding("gateway"):
            raise error

    def _spend(self, **amounts: float) -> None:
        trial = self._trial
        trial.run.meter.add(**amounts)
        if trial.agent_began and not self._is_grading():
            trial.meter.add(**amounts)
            trial.check_budgets()
            if trial.stopped:
                raise Refusal(f"the trial has ended: {trial.evidence.cause or 'the run failed'}")
