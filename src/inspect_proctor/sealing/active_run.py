"""Holds what the trials of a sealed task share while Inspect evaluates it.

`hooks.py` makes an `ActiveRun` when Inspect starts the task, and closes it when the task ends.
"""

import asyncio
import os
from collections import defaultdict
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import anyio
from inspect_ai.log import EvalSample, EvalSpec
from inspect_ai.util import concurrency

from inspect_proctor.errors import InputError, ProctorError
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.policy import Policy
from inspect_proctor.policy.budget import RUN_SECTION, Meter
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.results.stored.records import TrialKey, Try, TryEvidence
from inspect_proctor.sealing.providers.factory import SandboxFactory

# The gateway is slow to import, and most tasks have no network.
if TYPE_CHECKING:
    from inspect_proctor.gateway.gateway import Gateway

PROVIDER = "proctor"
"""Proctor's sandbox provider has this name in Inspect's registry."""
NOT_GUARDED = "The guards of this sealed task did not start."


class Recorder(Protocol):
    """Keeps a run's record beyond its log. `proctor run` supplies one; plain Inspect has none."""

    worker: str | None
    """This names where trials run, in a run on several machines."""
    commands: int | None
    """This many commands may run at once, where other workers share the machine."""
    meter: Meter | None
    """This counts the whole run's spending. It is None until `opened` is called."""

    def opened(self, run: "ActiveRun") -> Meter:
        """Notes that Inspect has started the task, and returns the meter for the run's budget."""

    def run_name_and_query_file(self) -> tuple[str, Path]:
        """Returns the run's name, which a resume keeps, and the file for its search queries."""

    def queries(self, policy: Policy) -> QueryStore:
        """Returns the store of the queries that the run's trials have made."""

    def found(self, key: TrialKey, finding: Finding) -> None:
        """Records a finding at once, so that it outlives a crash."""

    def ended(self, result: Try, sample: EvalSample | None) -> None:
        """Records a try. `sample` is None for one that Inspect is about to repeat."""


# Inspect makes the hooks itself, and `eval()` passes them nothing of its caller's. So the caller
# leaves these two in the context.
current_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
dry_run: ContextVar[bool] = ContextVar("dry_run", default=False)
"""This is true in an audit, whose scripted model uses no provider, price or search key."""

# A hook makes the run, and Inspect gives the sandbox provider and the solvers no way to ask for it.
current_run: "ContextVar[ActiveRun | None]" = ContextVar("run", default=None)


class ActiveRun:
    """Holds a sealed task's policy, budget, gateway and sandboxes while Inspect evaluates it."""

    def __init__(self, spec: EvalSpec, policy: Policy, fingerprint: str, sandbox_key: str) -> None:
        """`fingerprint` is the policy's. `sandbox_key` names the sandbox that the task declared."""
        self.policy = policy
        self.fingerprint = fingerprint
        self.sandbox_key = sandbox_key
        self.has_approvers = spec.config.approval is not None
        self.failure: ProctorError | None = None
        """Once this is set, no trial may go on."""
        self.earlier_tries: dict[TrialKey, list[TryEvidence]] = defaultdict(list)
        """For a trial that Inspect is repeating, this has the evidence of its earlier tries."""

        self.recorder = current_recorder.get()
        if self.recorder:
            self.meter = self.recorder.opened(self)
        else:
            self.meter = Meter(policy.budget.run, RUN_SECTION)
        self._max_commands = _max_commands(spec, self.recorder)

        # These two stand if the run is refused below.
        self.queries = QueryStore(spec.eval_id)
        self.gateway: Gateway | None = None
        try:
            _check_flags(spec, fingerprint)
            self._open_queries(spec.eval_id)
            self.gateway = _open_gateway(policy.network)
        except InputError as error:
            self.fail(error)

        certificate = None
        if self.gateway and (policy.network.shell or policy.grading.network):
            certificate = self.gateway.authority.certificate
        self.sandboxes = SandboxFactory(spec, policy, certificate)

    async def open(self) -> None:
        """Prepares the task's sandbox provider, before any trial starts."""
        if not self.failure:
            await self.sandboxes.prepare(self.sandbox_key)

    def fail(self, error: ProctorError) -> None:
        """Ends the run. The first error is the one that is reported."""
        self.failure = self.failure or error

    def command_slot(self, is_limited: bool) -> AbstractAsyncContextManager[object]:
        """Makes commands take turns as Inspect's providers do, so that load causes no timeouts."""
        if not is_limited:
            return nullcontext()
        return concurrency("commands", self._max_commands)

    async def close(self) -> None:
        await self.sandboxes.close()
        if self.gateway:
            with anyio.CancelScope(shield=True):
                await self.gateway.close()

    def _open_queries(self, eval_id: str) -> None:
        """Opens the store of the trials' search queries, by which the censor knows their echoes."""
        file = self.policy.leaks.queries
        if self.recorder:
            self.queries = self.recorder.queries(self.policy)
        else:
            self.queries = QueryStore(eval_id, file)
        if file:
            self.queries.open()


def _open_gateway(network: NetworkRules) -> "Gateway | None":
    """Returns the run's gateway, or None if the policy allows no host."""
    if not network.is_open:
        return None
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise InputError("The gateway needs asyncio. Unset INSPECT_ASYNC_BACKEND.") from None
    from inspect_proctor.gateway.gateway import Gateway

    return Gateway(network)


def _check_flags(spec: EvalSpec, fingerprint: str) -> None:
    """Raises `InputError` if `--sandbox`, or a retry of an older log, would unseal the task."""
    if spec.sandbox is None or spec.sandbox.type != PROVIDER:
        kind = spec.sandbox.type if spec.sandbox else "none"
        raise InputError(f'The sandbox "{kind}" would unseal this task. Leave out --sandbox.')
    if spec.sandbox.config != fingerprint:
        raise InputError("The policy has changed since this log was written. Start a new run.")


def _max_commands(spec: EvalSpec, recorder: Recorder | None) -> int:
    """Returns how many commands may run at once. By default, it is one for each core."""
    if spec.config.max_subprocesses:
        return spec.config.max_subprocesses
    if recorder and recorder.commands:
        return recorder.commands
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
