"""The driver's loop: it deals shares to idle workers, and hands what they say to the books."""

import asyncio
import signal
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.driver import assign_trials
from inspect_proctor.cluster.driver.job import JobPacker, job_of
from inspect_proctor.cluster.driver.ray_client import Lost, RayClient, check_address
from inspect_proctor.cluster.driver.record_results import ResultRecorder, problem_of
from inspect_proctor.cluster.driver.shared_queries import SharedQueries
from inspect_proctor.cluster.driver.worker_pool import SILENT_SECONDS, Worker, WorkerPool
from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.leaks.query_store import Asked
from inspect_proctor.runner.launch import Launch, Spread
from inspect_proctor.runner.progress import RunProgress

_STEER_SECONDS = 0.05
_STOP_SECONDS = 30
"""For a worker to close its log. After that, the log is made from the trials that are here."""


def on_ray(address: str, progress: RunProgress) -> Spread:
    check_address(address)

    def spread(launches: Iterable[Launch]) -> Generator[Launch, None, None]:
        with ExitStack() as stack:
            yield from _Driver(address, iter(launches), progress, stack).run()

    return spread


class _Driver:
    def __init__(
        self,
        address: str,
        launches: Iterator[Launch],
        progress: RunProgress,
        stack: ExitStack,
    ) -> None:
        self._address, self._progress, self._stack = address, progress, stack
        self._launches: Iterator[Launch] | None = launches
        self._post = stack.enter_context(closing(JobPacker()))
        self._loop = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
        self._books: list[ResultRecorder] = []
        self._done: list[Launch] = []
        self._memories: dict[Path, SharedQueries] = {}
        self._signals: list[int] = []
        self._steered = 0.0
        self._deadline = float("inf")
        """For workers to close their logs, once the run is halted."""

    def run(self) -> Iterator[Launch]:
        while self._launches and not self._books:
            self._begin_next()
            yield from self._finished()
        if not self._books:
            return
        try:
            ray = self._stack.enter_context(closing(RayClient(self._address)))
        except ProctorError as error:
            self._halt(error)
            yield from self._finished()
            return
        self._crew = WorkerPool(ray, self._hear, self._progress.say)
        with _noting(self._signals):
            try:
                while self._books or self._launches:
                    self._steer()
                    ray.attend(_STEER_SECONDS)
                    yield from self._finished()
            finally:
                for worker in list(self._crew.workers):
                    self._crew.dismiss(worker)

    def _begin_next(self) -> None:
        if self._launches is None or (launch := next(self._launches, None)) is None:
            self._launches = None
            return
        launch.evaluate(here=False)
        if launch.ledger.wanted and not launch.problem:
            try:
                job = job_of(launch, self._post)
                if job.queries not in self._memories:
                    self._memories[job.queries] = SharedQueries(job.queries)
                self._books.append(
                    ResultRecorder(launch, job, self._memories[job.queries], self._loop)
                )
                return
            except ProctorError as error:
                launch.problem = error
        self._done.append(launch)
        if launch.problem or launch.interrupted:
            self._halt(launch.problem)

    def _finished(self) -> Iterator[Launch]:
        for books in [each for each in self._books if each.is_done]:
            self._books.remove(books)
            with self._for(books):
                books.close()
            self._done.append(books.launch)
        while self._done:
            yield self._done.pop(0)

    def _halt(self, problem: ProctorError | None) -> None:
        """Without a problem, the run was interrupted."""
        self._launches = None
        self._deadline = min(self._deadline, time.monotonic() + _STOP_SECONDS)
        for books in self._books:
            books.halt(problem)

    @contextmanager
    def _for(self, books: ResultRecorder) -> Iterator[None]:
        """What cannot be put on record ends the run."""
        try:
            yield
        except Exception as error:
            books.halt(problem_of(error))
            self._halt(books.launch.problem)

    def _steer(self) -> None:
        now = time.monotonic()
        if (passed := now - self._steered) < _STEER_SECONDS:
            return
        self._steered = now
        if self._signals:
            self._halt(None)
        for worker in self._crew.started:
            worker.silence += min(passed, 1)  # Any more went on the driver's own work.
            if worker.account and worker.account.books.is_halted:
                if now > self._deadline or len(self._signals) > 1 or not worker.account.place:
                    self._lose(worker, "the run ended first")
                elif not worker.is_stopping:
                    worker.is_stopping = True
                    worker.line.send(protocol.Stop())
            elif worker.silence > SILENT_SECONDS:
                self._lose(worker, f"it was silent for {SILENT_SECONDS} seconds")
        if self._deadline == float("inf"):
            try:
                self._crew.hire(self._progress.left)
            except ProctorError as error:
                self._halt(error)
            if self._crew.has_gathered:
                self._deal()

    def _deal(self) -> None:
        started = self._crew.started
        for worker in [each for each in started if each.account is None]:
            if self._launches and not any(each.pool for each in self._books):
                self._begin_next()
            if not self._books or self._books[0].is_halted:
                return
            given = [each.account.pace for each in started if each.account]
            pace = assign_trials.portion(self._books[0].caps, given, len(started))
            if not all(pace.values()):
                return
            # A trial that is left in a pool may suit the next worker.
            if not self._deal_to(worker, pace, started) and not any(x.pool for x in self._books):
                return

    def _deal_to(self, worker: Worker, pace: dict[str, int], started: list[Worker]) -> bool:
        for books in sorted(self._books, key=lambda each: not each.pool):
            hands = (account.hand for account in books.accounts)
            suits = partial(books.suits, worker.node.name, {each.node.name for each in started})
            if trials := books.pool.deal(len(started), suits) or books.pool.take_over(hands):
                commands = self._crew.command_slots(worker.node)
                with self._for(books):
                    worker.account, share = books.deal(worker.node.name, trials, pace, commands)
                    self._teach(worker)
                    worker.line.send(share)
                # It goes to the back, so that under a tight cap each worker has its turn.
                self._crew.workers.remove(worker)
                self._crew.workers.append(worker)
                return True
        return False

    def _teach(self, worker: Worker) -> None:
        """Send the worker the queries that it lacks."""
        if worker.account:
            memory = worker.account.books.memory
            is_new, worker.memory = worker.memory is not memory, memory
            worker.knows = 0 if is_new else worker.knows
            if (learned := memory.since(worker.knows)).queries or is_new:
                worker.knows += len(learned.queries)
                worker.line.send(learned)

    def _hear(self, worker: Worker, message: object) -> None:
        if isinstance(message, Lost):
            self._lose(worker, message.reason)
            return
        worker.silence = 0
        if not worker.has_started:
            worker.has_started = True
            self._greet(worker, message)
        elif isinstance(message, protocol.Done):
            self._settle(worker, message)
        elif (account := worker.account) and isinstance(message, protocol.Question):
            self._answer(worker, message)
        elif account and isinstance(message, protocol.Report):
            with self._for(account.books):
                account.books.enter(account, message)
            if isinstance(message, Asked):
                for each in self._crew.workers:
                    self._teach(each)

    def _greet(self, worker: Worker, build: object) -> None:
        theirs = build if isinstance(build, dict) else {}
        for name, version in protocol.build().items():
            if theirs.get(name) != version:
                has = f"It has {name} {theirs.get(name)}, and the driver has {version}."
                self._crew.refuse(worker.node, MachineError(has))
                return

    def _answer(self, worker: Worker, question: protocol.Question) -> None:
        account = worker.account
        assert account
        with self._for(account.books):
            if isinstance(question, protocol.Fetch):
                value: object = self._post.parcels[question.parcel].read(question.offset)
            else:
                value = account.books.answer(account, question)
            worker.line.send(protocol.Answer(value))
            return
        self._lose(worker, "the run ended first")  # It has no answer, so it may not go on.

    def _settle(self, worker: Worker, done: protocol.Done) -> None:
        if (account := worker.account) is None:
            return
        worker.account, books, node = None, account.books, worker.node
        # Once it has passed its checks, a refusal is one that every worker would meet.
        if isinstance(done.problem, InputError) and account.place:
            self._halt(done.problem)
        with self._for(books):
            books.close_account(account, has_log=True, why=str(done.problem or "it was stopped"))
        if done.problem and not books.is_halted:
            self._crew.refuse(node, done.problem)
        elif done.interrupted or worker.is_stopping or self._crew.is_refused(node):
            self._crew.dismiss(worker)
        else:
            self._crew.forgive(node)

    def _lose(self, worker: Worker, why: str) -> None:
        self._crew.dismiss(worker)
        cut = 0
        if account := worker.account:
            with self._for(account.books):
                cut = account.books.close_account(account, has_log=False, why=why)
        if self._deadline == float("inf"):
            if cut:
                tries = "try" if cut == 1 else "tries"
                self._progress.say(
                    f"Lost a worker on {worker.node.name}, with {cut} {tries}: {why}."
                )
            else:
                self._crew.strike(worker.node, why)


@contextmanager
def _noting(signals: list[int]) -> Iterator[None]:
    """Ctrl-C and SIGTERM wait for the loop, so that neither falls between two entries."""
    kinds = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(kind, lambda number, _: signals.append(number)) for kind in kinds]
    try:
        yield
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler or signal.SIG_DFL)
