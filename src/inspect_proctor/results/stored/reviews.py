"""What people decided about findings and trials. Only ever appended to: the last word counts."""

import codecs
import errno
import hashlib
import heapq
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.files import jsonl
from inspect_proctor.files.read import read_bytes
from inspect_proctor.files.stored import check_format
from inspect_proctor.findings import Finding, compromised
from inspect_proctor.public_fields import Public
from inspect_proctor.results.stored.records import SampleId, TrialKey
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER

FORMAT = 1
MAX_NOTE = 10_000
MAX_FILE = 256 * 2**20

_NAME = "reviews.jsonl"
_LOGS = ("[!.]*.eval", "[!.]*.json", "logs/[!.]*.eval", "logs/[!.]*.json")

Verdict = Literal["confirmed", "dismissed", "compromised"]


class Review(BaseModel, frozen=True):
    """One line of the file. It holds no quote, so the file can be shared more widely than logs."""

    format: int = FORMAT
    time: Public[str] = Field(
        default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds")
    )
    reviewer: str = ""
    sample: SampleId
    epoch: Public[int]
    finding: str | None = None
    """A `finding_id`. None is the trial as a whole, where "dismissed" takes back a mark."""
    verdict: Public[Verdict]
    note: str = ""


class Reviewed(NamedTuple):
    """A trial as its reviews leave it."""

    findings: list[Finding]
    """Those that stand."""
    dismissed: list[Finding]
    reviews: list[Review]
    """Those in force, oldest first."""
    compromised: bool


class Reviews:
    def __init__(self, reviews: Iterable[Review] = ()) -> None:
        self._latest: dict[TrialKey, dict[str | None, Review]] = defaultdict(dict)
        for review in reviews:
            self.add(review)

    def add(self, review: Review) -> None:
        latest = self._latest[str(review.sample), review.epoch]
        latest.pop(review.finding, None)
        latest[review.finding] = review

    def trials(self) -> set[TrialKey]:
        """Those that have a review, by the text of the sample's id."""
        return set(self._latest)

    def apply(self, key: TrialKey, findings: Sequence[Finding]) -> Reviewed:
        """`findings` are all of the trial's, from every try."""
        latest = self._latest.get((str(key[0]), key[1]))
        if not latest:
            return Reviewed(list(findings), [], [], compromised(findings))
        standing: list[Finding] = []
        dismissed: list[Finding] = []
        for finding in findings:
            review = latest.get(finding_id(key, finding))
            (dismissed if review and review.verdict == "dismissed" else standing).append(finding)
        marked = any(review.verdict == "compromised" for review in latest.values())
        return Reviewed(standing, dismissed, list(latest.values()), marked or compromised(standing))


def finding_id(key: TrialKey, finding: Finding) -> str:
    """Follows from what was found and where, so it is the same in every report of a run.

    `blocked` is left out, since a try's end can still change it.
    """
    where = [str(key[0]), key[1], finding.step, finding.agent]
    what = [finding.kind, finding.signal, finding.quote]
    return hashlib.sha256(json.dumps([*where, *what]).encode()).hexdigest()[:12]


def reviews_file(run: Path) -> Path:
    """Where a new review of a run folder, a log or a folder of logs goes."""
    return _files(run)[0]


def reviews_of(run: Path) -> Reviews:
    """The reviews of a run folder, a log or a folder of logs, which may have none."""
    files = [reviews for file in _files(run) if (reviews := _read(file))]
    return Reviews(heapq.merge(*files, key=lambda review: review.time))


def _files(run: Path) -> list[Path]:
    """A run folder and its own logs share one. Any other log has its own, since the folder that
    it lies in may come to hold other runs.
    """
    run = Path(os.path.realpath(run))
    folder = run if os.path.isdir(run) else run.parent
    if folder.name == "logs" and os.path.isfile(folder.parent / RUN_MARKER):
        return [folder.parent / _NAME]
    logs = [run]
    if folder == run:
        patterns = () if os.path.isfile(run / RUN_MARKER) else _LOGS
        logs = [log for pattern in patterns for log in sorted(run.glob(pattern))]
    return [log.with_name(f"{log.name}.{_NAME}") for log in logs] or [run / _NAME]


def _read(file: Path) -> list[Review]:
    try:
        file.stat()
    except OSError as error:
        # Beside a log with a very long name there can be no file of reviews.
        if error.errno in (errno.ENOENT, errno.ENAMETOOLONG):
            return []
    data = read_bytes(file, MAX_FILE)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:4]:
        raise InputError(f"{file} is in UTF-16. Save it as UTF-8, so that it can be added to.")
    whole = b"".join(jsonl.whole_lines(io.BytesIO(data), edited_by_hand=True))
    lines = whole.removeprefix(codecs.BOM_UTF8).splitlines()
    return [
        _parsed(line, f"{file}: line {number}")
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]


def append(run: Path, reviews: Sequence[Review]) -> None:
    """Records all of the reviews or none, even while others review the same run."""
    file = reviews_file(run)
    rows = [review.model_dump() for review in reviews]
    try:
        jsonl.append(file, rows, sync=True, edited_by_hand=True)
    except OSError as error:
        raise MachineError(f"Cannot record the review in {file}: {error.strerror}.") from error


def _parsed(line: bytes, place: str) -> Review:
    try:
        stored = json.loads(line)
        version = stored.get("format") if isinstance(stored, dict) else None
        check_format(place, version, FORMAT)
        review = Review.model_validate(stored)
        if version == FORMAT:
            return review
        cause = f'"format" should be {FORMAT}'
    except ValidationError as error:
        first = error.errors()[0]
        cause = f'"{first["loc"][0]}": {first["msg"]}' if first["loc"] else "it is no JSON object"
    except (ValueError, RecursionError):
        cause = "it is not valid JSON"
    raise InputError(f"{place} is not a review ({cause}). Mend or remove that line.")
