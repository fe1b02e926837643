"""Runs a worker's process: one share of trials after another, each as one call of Inspect."""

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

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.protocol import Job, Share, ShareDone
from inspect_proctor.cluster.worker import environment, prompt_paths, self_check
from inspect_proctor.cluster.worker.connection import DriverConnection
from inspect_proctor.cluster.worker.local_files import LocalFiles
from inspect_proctor.cluster.worker.match_samples import SampleMatcher
from inspect_proctor.cluster.worker.remote_recorder import RemoteRecorder
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.garbage_collector import collect_less_often
from inspect_proctor.policy.schema import Policy
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.runner import load_task, manifest
from inspect_proctor.runner.call_inspect import evaluate
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.conditions import ask_awareness
from inspect_proctor.sealing.seal import seal, unsealed
from inspect_proctor.sealing.vault import usage_hooks
from inspect_proctor.vault.items.draw import pinned


class _LoadedTask(NamedTuple):
    """Holds a run's sealed task, which is kept from one share to the next."""

    run_folder: Path
    name: str
    sealed: Task
    original_attributes: dict[str, object]
    """The sealed task had these attributes before any share changed them."""
    samples: SampleMatcher


class _ShareRunner:
    """Runs shares, and keeps what it has imported and loaded for the next one."""

    def __init__(self, driver: DriverConnection, files: LocalFiles) -> None:
        self._driver = driver
        self._files = files
        self._sources: dict[str, TaskSource] = {}
        self._imported: set[Path] = set()
        self._loaded: _LoadedTask | None = None

    def run(self, share: Share) -> ShareDone:
        """Runs a share's trials, and sends the driver their log."""
        job, files = share.job, self._files
        environment.set_up_process(job, self._driver, files)
        options = environment.local_options(job.options, files)
        options = replace(options, pace=options.pace | share.caps)
        policy = environment.local_policy(job.policy, files)
        with pinned(job.vault_pins), tempfile.TemporaryDirectory(dir=files.folder) as temporary:
            log_folder = Path(temporary)
            private_files.conceal(log_folder)
            source = self._find_source(job, options)
            recorder = RemoteRecorder(share, self._driver, files, log_folder)
            create_task = partial(self._task_for_share, share, source, policy, recorder)
            result = evaluate(options, create_task, recorder, log_folder, buffered=False)
            for log in result.logs:
                self._send_log(log.location)
        if recorder.run and recorder.run.failure:
            raise recorder.run.failure
        if result.problem:
            raise result.problem
        return ShareDone(interrupted=result.interrupted)

    def _send_log(self, file: str) -> None:
        with open(file, "rb") as stream:
            while data := stream.read(protocol.CHUNK_BYTES):
                self._driver.tell(protocol.LogChunk(data))

    def _find_source(self, job: Job, options: RunOptions) -> TaskSource:
        """Imports the files that the user asked for, and then looks the task up."""
        for file in options.imports:
            if file not in self._imported:
                load_task.import_file(file.resolve())
                self._imported.add(file)
                private_files.conceal_code(file)
        if options.task not in self._sources:
            self._sources[options.task] = job.source or load_task.find(options.task)
        return self._sources[options.task]

    def _task_for_share(
        self,
        share: Share,
        source: TaskSource,
        policy: Policy,
        recorder: RemoteRecorder,
        task_args: dict[str, object],
    ) -> Task:
        """Returns the run's sealed task, with only this share's samples."""
        job = share.job
        # The task is loaded once, however many shares follow, since a dataset can be slow to load.
        if self._loaded is None or self._loaded.run_folder != job.run_folder:
            self._loaded = self._load_and_check(job, source, policy, task_args)
        # The same object is reset and reused, since its guards read from it what Inspect's flags
        # have set.
        sealed = self._loaded.sealed
        dataset = sealed.dataset
        vars(sealed).update(self._loaded.original_attributes)
        samples = self._loaded.samples.for_share(share)
        manifest.set_epochs(sealed, job.options.selection)
        ask_awareness.attach(sealed, share.condition_prompts, awareness=job.options.awareness)
        return task_with(
            sealed,
            name=self._loaded.name,
            dataset=MemoryDataset(samples, dataset.name, dataset.location, dataset.shuffled),
            early_stopping=recorder,
            metadata={**(sealed.metadata or {}), STORE_KEY: job.seal_metadata},
        )

    def _load_and_check(
        self, job: Job, source: TaskSource, policy: Policy, task_args: dict[str, object]
    ) -> _LoadedTask:
        original = source.create(task_args)
        sealed = seal(original, self_check.checked_policy(original, policy))
        self_check.check_same_task(job, source, sealed, policy)
        self_check.check_machine(unsealed(original), policy, source.folder, self._files)
        samples = SampleMatcher(sealed, source.folder, self._files)
        return _LoadedTask(job.run_folder, original.name, sealed, dict(vars(sealed)), samples)


def main(socket_fd: int, driver_token: str) -> None:
    """Runs the shares that the driver sends, until the driver stops this worker or is gone."""
    collect_less_often()
    # The process that started this one may have had Ctrl-C ignored or blocked.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    files = LocalFiles(driver_token)
    driver = DriverConnection(socket_fd)
    usage_hooks.tell_driver.set(lambda labels: driver.ask(protocol.RecordVaultUse(labels)))
    prompt_paths.register()
    runner = _ShareRunner(driver, files)
    with suppress(KeyboardInterrupt):
        while True:
            share = driver.shares.get()
            try:
                driver.tell(runner.run(share))
            except InputError as error:
                driver.tell(ShareDone(InputError(describe(error))))
            except (ProctorError, OSError) as error:
                driver.tell(ShareDone(MachineError(describe(error))))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
