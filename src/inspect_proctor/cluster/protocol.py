"""Defines the messages that the driver and a worker exchange, in order, on one byte stream.

A worker first sends `versions()`. The driver then sends it one `Share` at a time. While it runs a
share, the worker sends questions, each of which gets an `Answer`, and reports, which get none. Its
last report on a share is `ShareDone`.
"""

import hashlib
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from inspect_ai.scorer import SampleScore

from inspect_proctor.errors import ProctorError
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.query_store import StoredQuery
from inspect_proctor.leaks.vault_labels import Pins, VaultLabel
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import SampleId, TrialKey, Try
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.runner.recovery import PackedSample

CHUNK_BYTES = 4 * 2**20
"""A file bundle or a log is sent in pieces of this size."""
HEARTBEAT_SECONDS = 5
_LENGTH_PREFIX_BYTES = 8


# The driver sends these to a worker.


@dataclass(frozen=True)
class Mount:
    """Describes a folder of `sandbox.mounts`, which a node may have already."""

    folder: Path
    listing_fingerprint: str
    """A worker whose own folder at that path has this fingerprint needs no copy."""
    bundle_id: int


@dataclass(frozen=True)
class Job:
    """Holds all that a worker needs to create the run's task. The paths are the driver's."""

    options: RunOptions
    source: TaskSource | None
    """This is set only for a task that is part of Proctor. A worker looks any other up again."""
    policy: Policy
    seal_metadata: dict[str, object]
    """This is what `seal` put in the task's metadata."""
    model: str
    package_versions: object
    """These are the versions of the package that holds the task, if a package does."""
    sandbox_file_count: int
    """A Dockerfile or Compose file that a worker missed would silently change the sandbox."""
    vault_pins: Pins | None
    run_id: str
    queries_file: Path
    run_folder: Path
    cwd: Path
    import_paths: list[Path]
    environment: dict[str, str | None]
    """A worker sets these variables, and unsets those whose value is None."""
    concealed: list[Path]
    bundle_ids: list[int]
    mounts: list[Mount]
    has_early_stopping: bool


@dataclass(frozen=True)
class Share:
    """Lists the trials that a worker may claim. Some may go to another worker before it does."""

    job: Job
    node_name: str
    trials: list[TrialKey]
    sample_fingerprints: dict[SampleId, str]
    condition_prompts: dict[str, list[str]]
    caps: dict[str, int]
    """These are the worker's parts of the run's caps on concurrency, such as `max_samples`."""
    command_slots: int
    """The worker may run this many sandbox commands at once."""


@dataclass(frozen=True)
class NewQueries:
    """Gives a worker those of a file's remembered queries that it does not know yet."""

    file: Path
    queries: list[StoredQuery]


@dataclass(frozen=True)
class Answer:
    """Answers the question that the worker is waiting on."""

    value: object


@dataclass(frozen=True)
class Stop:
    """Tells a worker to end its running trials, as Ctrl-C does."""


# A worker sends these questions, and waits for the `Answer` to each.


@dataclass(frozen=True)
class FetchBundle:
    """Asks for the next chunk of a file bundle."""

    bundle_id: int
    offset: int


@dataclass(frozen=True)
class ClaimTrial:
    """Asks to begin a try. The answer is None if it may, and otherwise an `EarlyStop`."""

    key: TrialKey


@dataclass(frozen=True)
class ChargeBudget:
    """Charges the run's budget. The answer is what the whole run has spent."""

    amounts: dict[str, float]


@dataclass(frozen=True)
class RecordFinding:
    """Asks the driver to put a finding on record before the trial goes on."""

    key: TrialKey
    finding: Finding


@dataclass(frozen=True)
class RecordVaultUse:
    """Names the vault items that a prompt holds, besides those of its own sample."""

    labels: list[VaultLabel]


@dataclass(frozen=True)
class FetchQueriesKey:
    """Asks for the key with which the run's remembered queries are hashed."""


Question = (
    FetchBundle | ClaimTrial | ChargeBudget | RecordFinding | RecordVaultUse | FetchQueriesKey
)


# A worker sends these reports, and does not wait.


@dataclass(frozen=True)
class LogOpened:
    """Reports that the worker has passed its checks, and has begun a log."""

    log_name: str
    header: bytes


@dataclass(frozen=True)
class TryEnded:
    """Reports the result of one try."""

    result: Try
    is_last: bool
    """This is False if Inspect will retry the trial."""
    kept: PackedSample | None
    """From this, the driver can rebuild the trial's part of the log if the worker is lost."""
    models: list[str]


@dataclass(frozen=True)
class TrialScored:
    """Reports a trial's scores, for the task's own early stopping."""

    key: TrialKey
    scores: dict[str, SampleScore]


@dataclass(frozen=True)
class WebRecords:
    """Carries whole WARC records, for the file in `network.record`."""

    data: bytes


@dataclass(frozen=True)
class LogChunk:
    """Carries the next chunk of the share's finished log."""

    data: bytes


@dataclass(frozen=True)
class ShareDone:
    """Reports that the worker has ended its share, and why, if it ended early."""

    problem: ProctorError | None = None
    interrupted: bool = False


Report = LogOpened | TryEnded | TrialScored | WebRecords | StoredQuery | LogChunk | ShareDone


@cache
def versions() -> dict[str, str]:
    """Returns a worker's first message. It has only plain types, so any release can read it."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return {
        "Proctor": f"{version('inspect-proctor')} ({digest.hexdigest()[:8]})",
        "Inspect": version("inspect-ai"),
    }


def encode(message: object) -> bytes:
    """Returns a message's length and then its pickle. The message None is a heartbeat.

    Pickle adds no trust that the cluster does not need already: Ray pickles all that it carries.
    """
    data = pickle.dumps(message)
    return len(data).to_bytes(_LENGTH_PREFIX_BYTES) + data


class MessageDecoder:
    """Cuts a byte stream into the messages that `encode` wrote."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[object]:
        """Yields each message that these bytes complete."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH_PREFIX_BYTES:
            end = _LENGTH_PREFIX_BYTES + int.from_bytes(buffer[:_LENGTH_PREFIX_BYTES])
            if len(buffer) < end:
                return
            pickled = buffer[_LENGTH_PREFIX_BYTES:end]
            del buffer[:end]
            yield pickle.loads(pickled)
