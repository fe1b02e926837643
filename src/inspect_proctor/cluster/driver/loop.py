"""Runs the driver's loop: it gives shares of trials to idle workers, and handles their messages.

Each launch, which is a run or one batch of an experiment, has a `ResultRecorder` that writes its
run folder. All launches share one `WorkerPool`. Everything here happens in one thread.
"""

import asyncio
import signal
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.driver.assign_trials import caps_for_worker
from inspect_proctor.cluster.driver.job import BundleStore, build_job
from inspect_proctor.cluster.driver.record_results import Assignment, ResultRecorder
from inspect_proctor.cluster.driver.shared_queries import SharedQueries
from inspect_proctor.cluster.driver.transport import Transport, WorkerLost
from inspect_proctor.cluster.driver.worker_pool import Worker, WorkerPool
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.leaks.query_store import StoredQuery
from inspect_proctor.runner.launch import Executor, Launch
from inspect_proctor.runner.progress import RunProgress

_TICK_SECONDS = 0.05
_MAX_SILENCE_SECONDS = 120
"""A worker that sends no heartbeat for this long is lost."""
_STOP_TIMEOUT_SECONDS = 30
"""A worker has this long to close its log. After that, the driver builds the log itself."""
_RUN_ENDED_FIRST = "the run ended first"


def on_workers(connect: Callable[[], Transport], progress: RunProgress) -> Executor:
    """Returns an `Executor` that runs trials on workers. It connects only if any are owed."""

    def spread(launches: Iterable[Launch]) -> Generator[Launch, None, None]:
        with ExitStack() as cleanup:
            yield from _Driver(connect, iter(launches), progress, cleanup).run()

    return spread


class _Driver:
    """Takes launches one after another, and yields each when its trials have ended."""

    def __init__(
        self,
        connect: Callable[[], Transport],
        launches: Iterator[Launch],
        progress: RunProgress,
        cleanup: ExitStack,
    ) -> None:
        self._connect = connect
        self._progress = progress
        self._cleanup = cleanup
        self._bundles = cleanup.enter_context(closing(BundleStore()))
        self._event_loop = cleanup.enter_context(
            asyncio.Runner(loop_factory=asyncio.new_event_loop)
        )
        self._upcoming: Iterator[Launch] | None = launches
        """This is None once no more launches will begin."""
        self._recorders: list[ResultRecorder] = []
        self._finished: list[Launch] = []
        self._queries: dict[Path, SharedQueries] = {}
        self._signals: list[int] = []
        self._ticked_at = 0.0
        self._stop_deadline = float("inf")
        """Once the run is halted, workers must have closed their logs by this time."""

    @property
    def _is_halted(self) -> bool:
        return self._stop_deadline != float("inf")

    def run(self) -> Iterator[Launch]:
        while self._upcoming and not self._recorders:
            self._begin_next_launch()
            yield from self._finished_launches()
        if not self._recorders:
            return
        try:
            transport = self._cleanup.enter_context(closing(self._connect()))
        except ProctorError as error:
            self._halt(error)
            yield from self._finished_launches()
            return
        self._pool = WorkerPool(transport, self._on_message, self._progress.say)
        with _deferred_signals(self._signals):
            try:
                while self._recorders or self._upcoming:
                    self._tick()
                    transport.deliver_messages(_TICK_SECONDS)
                    yield from self._finished_launches()
            finally:
                for worker in list(self._pool.workers):
                    self._pool.stop(worker)

    def _begin_next_launch(self) -> None:
        """Plans the next launch, if there is one, and queues its trials."""
        if self._upcoming is None:
            return
        launch = next(self._upcoming, None)
        if launch is None:
            self._upcoming = None
            return
        launch.evaluate(in_this_process=False)
        if launch.recorder.owed_trials and not launch.problem:
            try:
                self._recorders.append(self._recorder_for(launch))
                return
            except ProctorError as error:
                launch.problem = error
        self._finished.append(launch)
        if launch.problem or launch.interrupted:
            self._halt(launch.problem)

    def _recorder_for(self, launch: Launch) -> ResultRecorder:
        job = build_job(launch, self._bundles)
        if job.queries_file not in self._queries:
            self._queries[job.queries_file] = SharedQueries(job.queries_file)
        return ResultRecorder(launch, job, self._queries[job.queries_file], self._event_loop)

    def _finished_launches(self) -> Iterator[Launch]:
        """Closes the recorders that are done, and yields each launch that has ended, once."""
        done = [recorder for recorder in self._recorders if recorder.is_done]
        for recorder in done:
            self._recorders.remove(recorder)
            with self._halt_on_error(recorder):
                recorder.close()
            self._finished.append(recorder.launch)
        while self._finished:
            yield self._finished.pop(0)

    def _halt(self, problem: ProctorError | None) -> None:
        """Lets nothing more begin. A `problem` of None means that the run was interrupted."""
        self._upcoming = None
        self._stop_deadline = min(self._stop_deadline, time.monotonic() + _STOP_TIMEOUT_SECONDS)
        for recorder in self._recorders:
            recorder.halt(problem)

    @contextmanager
    def _halt_on_error(self, recorder: ResultRecorder) -> Iterator[None]:
        """Ends the run if something cannot be put on record."""
        try:
            yield
        except Exception as error:
            if isinstance(error, ProctorError):
                recorder.halt(error)
            else:
                # The task's own early stopping runs on the driver too, and may raise anything.
                recorder.halt(MachineError(f"{describe(error)}."))
            self._halt(recorder.launch.problem)

    def _tick(self) -> None:
        """Does the periodic work: it checks on workers, starts new ones, and gives out shares."""
        now = time.monotonic()
        elapsed = now - self._ticked_at
        if elapsed < _TICK_SECONDS:
            return
        self._ticked_at = now
        if self._signals:
            self._halt(None)
        for worker in self._pool.started:
            # Any time beyond a second went on the driver's own work, and not on listening.
            worker.silent_seconds += min(elapsed, 1)
            self._check_worker(worker, now)
        if self._is_halted:
            return
        try:
            self._pool.grow(self._progress.left)
        except ProctorError as error:
            self._halt(error)
        if self._pool.wait_for_startup_is_over():
            self._assign_to_idle_workers()

    def _check_worker(self, worker: Worker, now: float) -> None:
        """Stops a worker whose launch is halted, and drops one that is silent."""
        assignment = worker.assignment
        if assignment and assignment.recorder.is_halted:
            is_out_of_time = now > self._stop_deadline or len(self._signals) > 1
            if is_out_of_time or not assignment.recovery_folder:
                self._drop_worker(worker, _RUN_ENDED_FIRST)
            elif not worker.is_stopping:
                worker.is_stopping = True
                worker.connection.send(protocol.Stop())
        elif worker.silent_seconds > _MAX_SILENCE_SECONDS:
            self._drop_worker(worker, f"it was silent for {_MAX_SILENCE_SECONDS} seconds")

    def _has_queued_trials(self) -> bool:
        return any(recorder.queue for recorder in self._recorders)

    def _assign_to_idle_workers(self) -> None:
        started = self._pool.started
        idle = [worker for worker in started if worker.assignment is None]
        for worker in idle:
            if not self._has_queued_trials():
                self._begin_next_launch()
            if not self._recorders or self._recorders[0].is_halted:
                return
            caps_in_use = [other.assignment.caps for other in started if other.assignment]
            caps = caps_for_worker(self._recorders[0].caps, caps_in_use, len(started))
            if not all(caps.values()):
                return
            was_assigned = self._assign(worker, caps, started)
            # A queued trial that this worker may not have may suit the next one.
            if not was_assigned and not self._has_queued_trials():
                return

    def _assign(self, worker: Worker, caps: dict[str, int], started: list[Worker]) -> bool:
        """Sends a worker a share, and returns whether there was one for it."""
        node = worker.node
        all_nodes = {other.node.name for other in started}
        # Launches with queued trials come first. Taking over a busy worker's is the last resort.
        for recorder in sorted(self._recorders, key=lambda recorder: not recorder.queue):
            trials = recorder.take_trials(node.name, all_nodes, len(started))
            if not trials:
                continue
            command_slots = self._pool.command_slots(node)
            with self._halt_on_error(recorder):
                worker.assignment, share = recorder.assign(node.name, trials, caps, command_slots)
                _send_new_queries(worker)
                worker.connection.send(share)
            # Under a tight cap, this lets each worker have its turn.
            self._pool.move_to_back(worker)
            return True
        return False

    def _on_message(self, worker: Worker, message: object) -> None:
        if isinstance(message, WorkerLost):
            self._drop_worker(worker, message.reason)
            return
        worker.silent_seconds = 0
        assignment = worker.assignment
        if not worker.has_started:
            worker.has_started = True
            self._check_versions(worker, message)
        elif assignment is None:
            return
        elif isinstance(message, protocol.ShareDone):
            self._end_share(worker, assignment, message)
        elif isinstance(message, protocol.Question):
            self._answer(worker, assignment, message)
        elif isinstance(message, protocol.Report):
            with self._halt_on_error(assignment.recorder):
                assignment.recorder.record(assignment, message)
            if isinstance(message, StoredQuery):
                for other in self._pool.workers:
                    _send_new_queries(other)

    def _check_versions(self, worker: Worker, first_message: object) -> None:
        """Excludes the worker's node unless it has the driver's Proctor and Inspect."""
        theirs = first_message if isinstance(first_message, dict) else {}
        for name, version in protocol.versions().items():
            if theirs.get(name) != version:
                difference = f"It has {name} {theirs.get(name)}, and the driver has {version}."
                self._pool.exclude(worker.node, MachineError(difference))
                return

    def _answer(self, worker: Worker, assignment: Assignment, question: protocol.Question) -> None:
        with self._halt_on_error(assignment.recorder):
            if isinstance(question, protocol.FetchBundle):
                value: object = self._bundles[question.bundle_id].read(question.offset)
            else:
                value = assignment.recorder.answer(assignment, question)
            worker.connection.send(protocol.Answer(value))
            return
        # Answering failed, and a worker without its answer may not go on.
        self._drop_worker(worker, _RUN_ENDED_FIRST)

    def _end_share(self, worker: Worker, assignment: Assignment, done: protocol.ShareDone) -> None:
        """Records the end of a share, and decides whether its worker and node get another."""
        worker.assignment = None
        recorder, node = assignment.recorder, worker.node
        # Once a worker has passed its checks, bad input is something that every worker would meet.
        if isinstance(done.problem, InputError) and assignment.recovery_folder:
            self._halt(done.problem)
        with self._halt_on_error(recorder):
            reason = str(done.problem or "it was stopped")
            recorder.end_assignment(assignment, has_whole_log=True, reason=reason)
        if done.problem and not recorder.is_halted:
            self._pool.exclude(node, done.problem)
        elif done.interrupted or worker.is_stopping or self._pool.is_excluded(node):
            self._pool.stop(worker)
        else:
            self._pool.reset_losses(node)

    def _drop_worker(self, worker: Worker, reason: str) -> None:
        """Gives up on a worker, and puts its running tries on record as cut short."""
        self._pool.stop(worker)
        cut_short = 0
        assignment = worker.assignment
        if assignment:
            recorder = assignment.recorder
            with self._halt_on_error(recorder):
                cut_short = recorder.end_assignment(assignment, has_whole_log=False, reason=reason)
        if self._is_halted:
            return
        if cut_short:
            tries = "try" if cut_short == 1 else "tries"
            self._progress.say(
                f"Lost a worker on {worker.node.name}, with {cut_short} {tries}: {reason}."
            )
        else:
            self._pool.count_loss(worker.node, reason)


def _send_new_queries(worker: Worker) -> None:
    """Sends a busy worker the remembered queries of its launch that it lacks."""
    if worker.assignment is None:
        return
    queries = worker.assignment.recorder.queries
    is_another_file = worker.queries is not queries
    if is_another_file:
        worker.queries = queries
        worker.queries_sent = 0
    message = queries.after(worker.queries_sent)
    if message.queries or is_another_file:
        worker.queries_sent += len(message.queries)
        worker.connection.send(message)


@contextmanager
def _deferred_signals(received: list[int]) -> Iterator[None]:
    """Only notes Ctrl-C and SIGTERM for the loop, so that neither cuts a record in two."""
    previous_handlers = {}
    for kind in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[kind] = signal.signal(kind, lambda number, _: received.append(number))
    try:
        yield
    finally:
        for kind, handler in previous_handlers.items():
            signal.signal(kind, handler or signal.SIG_DFL)
