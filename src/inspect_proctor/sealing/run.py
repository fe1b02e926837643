"""What the trials of one evaluation of a sealed task share."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import anyio
from inspect_ai.log import EvalSample, EvalSpec
from inspect_ai.util import SandboxEnvironmentSpec, concurrency

from inspect_proctor.errors import InputError, ProctorError
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.echoes import Queries
from inspect_proctor.policy import Policy
from inspect_proctor.policy.budget import RUN_SECTION, Meter
from inspect_proctor.results.records import Evidence, TrialKey, Try
from inspect_proctor.sandbox.host import Host
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing import backends, sources
from inspect_proctor.sealing.images import Images
from inspect_proctor.sealing.wrapping import Wrapping

if TYPE_CHECKING:
    from inspect_proctor.gateway.gateway import Gateway

PROVIDER = "proctor"
NOT_GUARDED = "The guards of this sealed task did not start."


class Recorder(Protocol):
    """Keeps a run's record beyond its log. `proctor run` supplies one; plain Inspect has none."""

    worker: str | None
    """Where trials run, in a run on several machines."""
    commands: int | None
    """How many may run at once, where other workers share the machine."""
    meter: Meter | None
    """That of the whole run, once it is opened."""

    def opened(self, run: "ActiveRun") -> Meter: ...

    def memory(self) -> tuple[str, Path]:
        """The run's name, which a resume keeps, and the file for its queries in its folder."""

    def queries(self, policy: Policy) -> Queries: ...

    def found(self, key: TrialKey, finding: Finding) -> None: ...

    def ended(self, result: Try, sample: EvalSample | None) -> None:
        """`sample` is None for a try that Inspect is about to repeat."""


current_recorder: ContextVar[Recorder | None] = ContextVar("ledger", default=None)
unclosed: list[Wrapping] = []
"""Each run's, until Inspect cleans up after all tasks."""
dry_run: ContextVar[bool] = ContextVar("dry_run", default=False)
"""True in an audit, whose scripted model uses no provider, price or search key."""
current_run: "ContextVar[ActiveRun | None]" = ContextVar("run", default=None)


class ActiveRun:
    def __init__(self, spec: EvalSpec, policy: Policy, fingerprint: str, own_sandbox: str) -> None:
        """`own_sandbox` is the key of the one that the task declared before it was sealed."""
        self.policy = policy
        self.fingerprint = fingerprint
        self.own_sandbox = own_sandbox
        self.has_approvers = spec.config.approval is not None
        self.failure: ProctorError | None = None
        """Why no trial may go on."""
        self.earlier_tries: dict[TrialKey, list[Evidence]] = defaultdict(list)
        self.ledger = current_recorder.get()
        self.meter = (
            self.ledger.opened(self) if self.ledger else Meter(policy.budget.run, RUN_SECTION)
        )

        self.queries = Queries(spec.eval_id)
        self.gateway: Gateway | None = None
        self._commands = (
            spec.config.max_subprocesses or (self.ledger and self.ledger.commands) or _cores()
        )
        task_file = Path(spec.task_file) if spec.task_file else None
        try:
            _check_flags(spec, fingerprint)
            self._open_network(spec)
        except InputError as error:
            self.fail(error)
        for_code = policy.network.shell or policy.grading.network
        certificate = self.gateway.authority.certificate if self.gateway and for_code else None
        privacy, rules = sources.privacy(policy, task_file), policy.sandbox
        self._folder = folder = task_file.absolute().parent if task_file else Path.cwd()
        self.host = Host(rules, privacy, certificate=certificate)
        self._images = Images(policy, privacy, certificate, folder)
        at_once = spec.config.max_sandboxes
        self._wrapping = Wrapping(spec.task, rules, privacy, certificate, folder, at_once)
        unclosed.append(self._wrapping)
        self._backends: dict[str, tuple[SandboxEnvironmentSpec | None, backends.Backend]] = {}

    async def open(self) -> None:
        """Some providers keep in the task's context what they set up for it."""
        spec, backend = self.backend(self.own_sandbox)
        if spec and backend == "task" and spec.type != "docker" and not self.failure:
            await self._wrapping.prepare(spec, {})

    async def start_sandbox(self, key: str, metadata: Mapping[str, object]) -> Sandbox:
        spec, backend = self.backend(key)
        if spec and backend == "task":
            return await self._wrapping.start(spec, metadata)
        return await (
            self._images.start(spec, metadata) if backend == "image" else self.host.start()
        )

    def backend(self, key: str) -> tuple[SandboxEnvironmentSpec | None, backends.Backend]:
        if key not in self._backends:
            spec = backends.spec_of(key, self._folder)
            self._backends[key] = spec, backends.backend_for(spec, self.policy.sandbox)
        return self._backends[key]

    def _open_network(self, spec: EvalSpec) -> None:
        file, ledger = self.policy.leaks.queries, self.ledger
        self.queries = ledger.queries(self.policy) if ledger else Queries(spec.eval_id, file)
        if file:
            self.queries.open()
        if self.policy.network.is_open:
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                raise InputError(
                    "The gateway needs asyncio. Unset INSPECT_ASYNC_BACKEND."
                ) from None
            from inspect_proctor.gateway import gateway

            self.gateway = gateway.Gateway(self.policy.network)

    def fail(self, error: ProctorError) -> None:
        self.failure = self.failure or error

    def command_slot(self, wanted: bool) -> AbstractAsyncContextManager[object]:
        """Commands take turns as in Inspect's own providers, so that load causes no timeouts."""
        return concurrency("commands", self._commands) if wanted else nullcontext()

    async def close(self) -> None:
        await self.host.close()
        await self._images.close()
        if self.gateway:
            with anyio.CancelScope(shield=True):
                await self.gateway.close()


def _check_flags(spec: EvalSpec, fingerprint: str) -> None:
    if spec.sandbox is None or spec.sandbox.type != PROVIDER:
        kind = spec.sandbox.type if spec.sandbox else "none"
        raise InputError(f'The sandbox "{kind}" would unseal this task. Leave out --sandbox.')
    if spec.sandbox.config != fingerprint:
        raise InputError("The policy has changed since this log was written. Start a new run.")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
