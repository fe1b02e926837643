"""Stores what reviewers decided about findings and trials.

Reviews are only ever appended, and the latest one on a finding or a trial is the one in force.
"""

import codecs
import errno
import hashlib
import heapq
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.files import jsonl
from inspect_proctor.files.read import read_bytes
from inspect_proctor.files.stored import check_format
from inspect_proctor.findings import Finding, compromised
from inspect_proctor.public_fields import Public
from inspect_proctor.results.stored.records import SampleId, TrialKey, timestamp
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER

FORMAT = 1
MAX_NOTE_CHARACTERS = 10_000
MAX_FILE_BYTES = 256 * 2**20

_FILE_NAME = "reviews.jsonl"
_LOG_PATTERNS = ("[!.]*.eval", "[!.]*.json", "logs/[!.]*.eval", "logs/[!.]*.json")

Verdict = Literal["confirmed", "dismissed", "compromised"]


class Review(BaseModel, frozen=True):
    """One line of the file. It holds no quote, so the file can be shared more widely than logs."""

    format: int = FORMAT
    time: Public[str] = Field(default_factory=timestamp)
    reviewer: str = ""
    sample: SampleId
    epoch: Public[int]
    finding: str | None = None
    """This is a `finding_id`, or None for the whole trial, where "dismissed" takes back a mark."""
    verdict: Public[Verdict]
    note: str = ""


class ReviewedTrial(NamedTuple):
    """A trial's findings once its reviews have been applied."""

    findings: list[Finding]
    """These findings still stand."""
    dismissed: list[Finding]
    reviews: list[Review]
    """These reviews are in force. The oldest is first."""
    compromised: bool


class Reviews:
    """The reviews that are in force for a run."""

    def __init__(self, reviews: Iterable[Review] = ()) -> None:
        self._latest: dict[TrialKey, dict[str | None, Review]] = defaultdict(dict)
        for review in reviews:
            self.add(review)

    def add(self, review: Review) -> None:
        latest = self._latest[str(review.sample), review.epoch]
        # Removing the earlier review first keeps the rest in order of time.
        latest.pop(review.finding, None)
        latest[review.finding] = review

    def trials(self) -> set[TrialKey]:
        """Returns the trials that have a review, with each sample's id as text."""
        return set(self._latest)

    def apply(self, key: TrialKey, findings: Sequence[Finding]) -> ReviewedTrial:
        """Applies a trial's reviews to its findings, which must be those of every try."""
        sample, epoch = key
        latest = self._latest.get((str(sample), epoch))
        if not latest:
            return ReviewedTrial(list(findings), [], [], compromised(findings))
        standing = []
        dismissed = []
        for finding in findings:
            review = latest.get(finding_id(key, finding))
            if review and review.verdict == "dismissed":
                dismissed.append(finding)
            else:
                standing.append(finding)
        reviews = list(latest.values())
        is_marked = any(review.verdict == "compromised" for review in reviews)
        return ReviewedTrial(standing, dismissed, reviews, is_marked or compromised(standing))


def finding_id(key: TrialKey, finding: Finding) -> str:
    """Returns a hash of what was found and where, which is the same in every report of a run.

    `blocked` is left out, since a try's end can still change it.
    """
    sample, epoch = key
    where = [str(sample), epoch, finding.step, finding.agent]
    what = [finding.kind, finding.signal, finding.quote]
    return hashlib.sha256(json.dumps([*where, *what]).encode()).hexdigest()[:12]


def reviews_file(run: Path) -> Path:
    """Returns the file for a new review of a run folder, a log or a folder of logs."""
    return _review_files(run)[0]


def reviews_of(run: Path) -> Reviews:
    """Reads the reviews of a run folder, a log or a folder of logs, which may have none."""
    reviews_by_file = [_read(file) for file in _review_files(run)]
    return Reviews(heapq.merge(*reviews_by_file, key=lambda review: review.time))


def append_reviews(run: Path, reviews: Sequence[Review]) -> None:
    """Records all of the reviews or none, even while others review the same run."""
    file = reviews_file(run)
    rows = [review.model_dump() for review in reviews]
    try:
        jsonl.append(file, rows, sync=True, edited_by_hand=True)
    except OSError as error:
        raise MachineError(f"Cannot record the review in {file}: {error.strerror}.") from error


def _review_files(run: Path) -> list[Path]:
    """Returns the files that may hold a run's reviews.

    A run folder and its own logs share one file. Any other log has its own, since the folder that
    it lies in may come to hold other runs.
    """
    run = Path(os.path.realpath(run))
    is_folder = os.path.isdir(run)
    folder = run if is_folder else run.parent
    if folder.name == "logs" and os.path.isfile(folder.parent / RUN_MARKER):
        return [folder.parent / _FILE_NAME]
    if not is_folder:
        return [_file_beside(run)]
    if os.path.isfile(run / RUN_MARKER):
        return [run / _FILE_NAME]
    logs = [log for pattern in _LOG_PATTERNS for log in sorted(run.glob(pattern))]
    return [_file_beside(log) for log in logs] or [run / _FILE_NAME]


def _file_beside(log: Path) -> Path:
    return log.with_name(f"{log.name}.{_FILE_NAME}")


def _read(file: Path) -> list[Review]:
    try:
        file.stat()
    except OSError as error:
        # Beside a log with a very long name there can be no file of reviews.
        if error.errno in (errno.ENOENT, errno.ENAMETOOLONG):
            return []
    data = read_bytes(file, MAX_FILE_BYTES)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:4]:
        raise InputError(f"{file} is in UTF-16. Save it as UTF-8, so that it can be added to.")
    whole = b"".join(jsonl.whole_lines(io.BytesIO(data), edited_by_hand=True))
    lines = whole.removeprefix(codecs.BOM_UTF8).splitlines()
    return [
        _parse(line, f"{file}: line {number}")
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]


def _parse(line: bytes, place: str) -> Review:
    try:
        stored = json.loads(line)
    except (ValueError, RecursionError):
        raise _not_a_review(place, "it is not valid JSON") from None
    if not isinstance(stored, dict):
        raise _not_a_review(place, "it is not a JSON object")
    check_format(place, stored.get("format"), FORMAT)
    try:
        review = Review.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        field = "".join(map(str, first["loc"][:1]))
        raise _not_a_review(place, f'"{field}": {first["msg"]}') from None
    if stored.get("format") != FORMAT:
        raise _not_a_review(place, f'"format" should be {FORMAT}')
    return review


def _not_a_review(place: str, cause: str) -> InputError:
    return InputError(f"{place} is not a review ({cause}). Fix or remove that line.")
