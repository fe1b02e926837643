"""A worker's process: it runs one share after another, each as one call of Inspect."""

import gc
import signal
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from inspect_ai import Task, task_with
from inspect_ai.dataset import MemoryDataset
from inspect_ai.model import get_model

from inspect_proctor.cluster import fitness, messages, prompts
from inspect_proctor.cluster.messages import Done, Job, Share
from inspect_proctor.cluster.mirror import Mirror
from inspect_proctor.cluster.reporting import RemoteLedger
from inspect_proctor.cluster.settling import settle
from inspect_proctor.cluster.uplink import Uplink
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.policy.keys import Policy, fingerprint, with_keys
from inspect_proctor.results.records import STORE_KEY
from inspect_proctor.runner import loading, planning, recipe
from inspect_proctor.runner.evaluating import evaluate
from inspect_proctor.runner.request import Request
from inspect_proctor.sealing import debrief, sources, vault_hooks
from inspect_proctor.sealing.seal import policy_of, seal, unsealed
from inspect_proctor.vault.drawing import pinned


class _Made(NamedTuple):
    folder: Path
    """The run's."""
    name: str
    sealed: Task
    parts: dict[str, object]
    """Its attributes, before a share changed them."""
    samples: fitness.Samples


class _Worker:
    def __init__(self, uplink: Uplink, mirror: Mirror) -> None:
        self._uplink, self._mirror = uplink, mirror
        self._sources: dict[str, loading.TaskSource] = {}
        self._imported: set[Path] = set()
        self._made: _Made | None = None

    def run(self, share: Share) -> Done:
        job, mirror = share.job, self._mirror
        request, policy = settle(job, self._uplink, mirror)
        request = replace(request, pace=request.pace | share.pace)
        with pinned(job.pins), tempfile.TemporaryDirectory(dir=mirror.home) as name:
            sources.conceal(logs := Path(name))
            source = self._source(share, request)
            ledger = RemoteLedger(share, self._uplink, mirror, logs)
            make = partial(self._task, share, source, policy, ledger)
            done = evaluate(request, make, ledger, logs, buffered=False)
            for log in done.logs:
                with open(log.location, "rb") as stream:
                    while data := stream.read(messages.CHUNK):
                        self._uplink.tell(messages.LogPart(data))
        if problem := (ledger.run and ledger.run.failure) or done.problem:
            raise problem
        return Done(interrupted=done.interrupted)

    def _source(self, share: Share, request: Request) -> loading.TaskSource:
        for file in request.imports:
            if file not in self._imported:
                loading.import_file(file.resolve())
                self._imported.add(file)
                sources.conceal_code(file)
        if request.task not in self._sources:
            self._sources[request.task] = share.job.source or loading.find(request.task)
        return self._sources[request.task]

    def _task(
        self,
        share: Share,
        source: loading.TaskSource,
        policy: Policy,
        ledger: RemoteLedger,
        args: dict[str, object],
    ) -> Task:
        job = share.job
        # Made once, however many shares follow, since a dataset can take long to load.
        if self._made is None or self._made.folder != job.folder:
            self._made = self._make(job, source, policy, args)
        # The same object, since its guards read from it what Inspect's flags set.
        sealed, data = self._made.sealed, self._made.sealed.dataset
        vars(sealed).update(self._made.parts)
        samples = self._made.samples.of(share)
        planning.set_epochs(sealed, job.request.selection)
        debrief.attach(sealed, share.preambles, awareness=job.request.awareness)
        return task_with(
            sealed,
            name=self._made.name,
            dataset=MemoryDataset(samples, data.name, data.location, data.shuffled),
            early_stopping=ledger,
            metadata={**(sealed.metadata or {}), STORE_KEY: job.record},
        )

    def _make(
        self, job: Job, source: loading.TaskSource, policy: Policy, args: dict[str, object]
    ) -> _Made:
        original = source.create(args)
        sealed = seal(original, _own_or(original, policy))
        if job.code is not None and (code := recipe.code_mark(source, policy)) != job.code:
            raise MachineError(f"The task's package is at {code}, and the driver's at {job.code}.")
        if (model := str(sealed.model or get_model())) != job.model:
            raise MachineError(f"Its model is {model}, and the driver's is {job.model}.")
        if len(recipe.sandbox_files(source, sealed)) != job.sandbox_files:
            raise MachineError("It finds other Dockerfiles or Compose files than the driver does.")
        fitness.check_machine(unsealed(original), policy, source.folder, self._mirror)
        samples = fitness.Samples(sealed, source.folder, self._mirror)
        return _Made(job.folder, original.name, sealed, dict(vars(sealed)), samples)


def _own_or(task: Task, policy: Policy) -> Policy:
    """A task that seals itself has read its policy here, and must have found the mirror's files."""
    if (own := policy_of(task)) is None:
        return policy
    anywhere = {"sandbox.mounts": own.sandbox.mounts, "leaks.queries": own.leaks.queries}
    mine, sent = ([path.resolve() for path in each.sandbox.mounts] for each in (own, policy))
    if mine != sent or fingerprint(own) != fingerprint(with_keys(policy, anywhere)):
        raise MachineError(
            "The task seals itself under another policy than on the driver. "
            "Make the paths in its policy relative."
        )
    return own


def main(fd: int, token: str) -> None:
    gc.set_threshold(50_000, 20, 20)  # As the command does.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Ray may have had it ignored.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    mirror = Mirror(token)
    uplink = Uplink(fd)
    vault_hooks.tell_driver.set(lambda labels: uplink.ask(messages.Shown(labels)))
    prompts.register()
    worker = _Worker(uplink, mirror)
    with suppress(KeyboardInterrupt):
        while True:
            share = uplink.shares.get()
            try:
                uplink.tell(worker.run(share))
            except (ProctorError, OSError) as error:
                kind = InputError if isinstance(error, InputError) else MachineError
                uplink.tell(Done(kind(describe(error))))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
