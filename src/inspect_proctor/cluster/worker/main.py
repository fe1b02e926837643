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

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.protocol import Done, Job, Share
from inspect_proctor.cluster.worker import prompt_paths, self_check
from inspect_proctor.cluster.worker.connection import DriverConnection
from inspect_proctor.cluster.worker.environment import settle
from inspect_proctor.cluster.worker.local_files import Mirror
from inspect_proctor.cluster.worker.remote_recorder import RemoteRecorder
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.policy.schema import Policy, fingerprint, with_keys
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.runner import load_task, manifest
from inspect_proctor.runner.call_inspect import evaluate
from inspect_proctor.runner.fingerprint import recipe
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.conditions import ask_awareness
from inspect_proctor.sealing.seal import policy_of, seal, unsealed
from inspect_proctor.sealing.vault import usage_hooks
from inspect_proctor.vault.items.draw import pinned


class _Made(NamedTuple):
    folder: Path
    """The run's."""
    name: str
    sealed: Task
    parts: dict[str, object]
    """Its attributes, before a share changed them."""
    samples: self_check.Samples


class _Worker:
    def __init__(self, uplink: DriverConnection, mirror: Mirror) -> None:
        self._uplink, self._mirror = uplink, mirror
        self._sources: dict[str, load_task.TaskSource] = {}
        self._imported: set[Path] = set()
        self._made: _Made | None = None

    def run(self, share: Share) -> Done:
        job, mirror = share.job, self._mirror
        request, policy = settle(job, self._uplink, mirror)
        request = replace(request, pace=request.pace | share.pace)
        with pinned(job.pins), tempfile.TemporaryDirectory(dir=mirror.home) as name:
            private_files.conceal(logs := Path(name))
            source = self._source(share, request)
            ledger = RemoteRecorder(share, self._uplink, mirror, logs)
            make = partial(self._task, share, source, policy, ledger)
            done = evaluate(request, make, ledger, logs, buffered=False)
            for log in done.logs:
                with open(log.location, "rb") as stream:
                    while data := stream.read(protocol.CHUNK):
                        self._uplink.tell(protocol.LogPart(data))
        if problem := (ledger.run and ledger.run.failure) or done.problem:
            raise problem
        return Done(interrupted=done.interrupted)

    def _source(self, share: Share, request: RunOptions) -> load_task.TaskSource:
        for file in request.imports:
            if file not in self._imported:
                load_task.import_file(file.resolve())
                self._imported.add(file)
                private_files.conceal_code(file)
        if request.task not in self._sources:
            self._sources[request.task] = share.job.source or load_task.find(request.task)
        return self._sources[request.task]

    def _task(
        self,
        share: Share,
        source: load_task.TaskSource,
        policy: Policy,
        ledger: RemoteRecorder,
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
        manifest.set_epochs(sealed, job.request.selection)
        ask_awareness.attach(sealed, share.preambles, awareness=job.request.awareness)
        return task_with(
            sealed,
            name=self._made.name,
            dataset=MemoryDataset(samples, data.name, data.location, data.shuffled),
            early_stopping=ledger,
            metadata={**(sealed.metadata or {}), STORE_KEY: job.record},
        )

    def _make(
        self, job: Job, source: load_task.TaskSource, policy: Policy, args: dict[str, object]
    ) -> _Made:
        original = source.create(args)
        sealed = seal(original, _own_or(original, policy))
        if job.code is not None and (code := recipe.code_mark(source, policy)) != job.code:
            raise MachineError(f"The task's package is at {code}, and the driver's at {job.code}.")
        if (model := str(sealed.model or get_model())) != job.model:
            raise MachineError(f"Its model is {model}, and the driver's is {job.model}.")
        if len(recipe.sandbox_files(source, sealed)) != job.sandbox_files:
            raise MachineError("It finds other Dockerfiles or Compose files than the driver does.")
        self_check.check_machine(unsealed(original), policy, source.folder, self._mirror)
        samples = self_check.Samples(sealed, source.folder, self._mirror)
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
    uplink = DriverConnection(fd)
    usage_hooks.tell_driver.set(lambda labels: uplink.ask(protocol.Shown(labels)))
    prompt_paths.register()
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
