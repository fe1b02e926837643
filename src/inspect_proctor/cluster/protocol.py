"""What the driver and a worker say to each other, in order, on one stream."""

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
from inspect_proctor.leaks.query_store import Asked
from inspect_proctor.leaks.vault_labels import Pins, VaultLabel
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import SampleId, TrialKey, Try
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.runner.recovery import Kept

CHUNK = 4 * 2**20
BEAT_SECONDS = 5
_HEAD = 8


@dataclass(frozen=True)
class Mount:
    folder: Path
    listing: str
    """A worker whose own folder at that path has this fingerprint needs no copy."""
    parcel: int


@dataclass(frozen=True)
class Job:
    """All that a worker needs to make the run's task. Paths are the driver's."""

    request: RunOptions
    source: TaskSource | None
    """Only for a task that is part of Proctor. Any other is looked up again."""
    policy: Policy
    record: dict[str, object]
    """What `seal` put in the task's metadata."""
    model: str
    code: object
    """The versions of the package that holds the task, if one does."""
    sandbox_files: int
    """How many the task has. One that is missed would change its sandbox without a word."""
    pins: Pins | None
    run: str
    queries: Path
    folder: Path
    """The run's."""
    cwd: Path
    search_path: list[Path]
    environment: dict[str, str | None]
    concealed: list[Path]
    parcels: list[int]
    mounts: list[Mount]
    stops_early: bool


@dataclass(frozen=True)
class Share:
    """Trials that a worker may ask for. Some may go to another before it does."""

    job: Job
    worker: str
    trials: list[TrialKey]
    marks: dict[SampleId, str]
    preambles: dict[str, list[str]]
    pace: dict[str, int]
    commands: int


@dataclass(frozen=True)
class Learned:
    """Queries that the worker does not know yet, of those that are kept in the file."""

    file: Path
    queries: list[Asked]


@dataclass(frozen=True)
class Answer:
    value: object


@dataclass(frozen=True)
class Stop:
    """End the running trials as Ctrl-C does."""


# A worker waits for the `Answer` to each of these.


@dataclass(frozen=True)
class Fetch:
    parcel: int
    offset: int


@dataclass(frozen=True)
class Claim:
    key: TrialKey


@dataclass(frozen=True)
class Charge:
    amounts: dict[str, float]


@dataclass(frozen=True)
class Found:
    key: TrialKey
    finding: Finding


@dataclass(frozen=True)
class Shown:
    """A vault's items that a prompt holds, besides those of its sample."""

    labels: list[VaultLabel]


@dataclass(frozen=True)
class QueriesKey:
    pass


Question = Fetch | Claim | Charge | Found | Shown | QueriesKey


@dataclass(frozen=True)
class Opened:
    """The worker has passed its checks, and begun a log."""

    log: str
    header: bytes


@dataclass(frozen=True)
class Ended:
    result: Try
    is_last: bool
    kept: Kept | None
    models: list[str]


@dataclass(frozen=True)
class Scored:
    """For the task's own early stopping."""

    key: TrialKey
    scores: dict[str, SampleScore]


@dataclass(frozen=True)
class Recorded:
    """Whole WARC records."""

    data: bytes


@dataclass(frozen=True)
class LogPart:
    data: bytes


@dataclass(frozen=True)
class Done:
    problem: ProctorError | None = None
    interrupted: bool = False


Report = Opened | Ended | Scored | Recorded | Asked | LogPart | Done


@cache
def build() -> dict[str, str]:
    """A worker's first message. Of plain types, so that any release can read it."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return {
        "Proctor": f"{version('inspect-proctor')} ({digest.hexdigest()[:8]})",
        "Inspect": version("inspect-ai"),
    }


def framed(message: object) -> bytes:
    """Pickled, as all that Ray carries is. None is a heartbeat."""
    data = pickle.dumps(message)
    return len(data).to_bytes(_HEAD) + data


class Frames:
    """Cuts a stream into its messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[object]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEAD and len(buffer) >= (
            end := _HEAD + int.from_bytes(buffer[:_HEAD])
        ):
            frame = buffer[_HEAD:end]
            del buffer[:end]
            yield pickle.loads(frame)
