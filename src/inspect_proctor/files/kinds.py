"""The kinds of file and folder that Proctor writes, each recognised by what it holds.

`destinations.py` lets a command write over a file only if it is of the command's own kind. So each
check here must accept what every release has written, and nothing that a user wrote or added to.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from inspect_proctor.errors import InputError

TRIAL_COLUMNS = (
    "sample",
    "epoch",
    "score",
    "adjusted",
    "outcome",
    "cause",
    "compromised",
    "tries",
    "exposure",
    "tampering",
    "hunting",
    "echo",
    "awareness",
    "dismissed",
    "failure_groups",
    "tokens",
    "requests",
    "refused_requests",
    "started",
    "ended",
    "task",
    "model",
    "worker",
    "cluster",
    "reducer",
    "lowest_score",
    "highest_score",
)
"""A report's CSV has these. New ones go at the end, so an older header is the start of this."""

AUTHORITY_NAME = "Network Services Root CA"
"""This is the common name in a gateway's certificate."""

_HEAD_BYTES = 2**19
_MARKDOWN_HEADING = re.compile(r"### (?:No score|.+ scored \S+) on .*")
_MARKDOWN_LINE_STARTS = ("| ", "- ", "**Failures with a shared", "<details>", "</details>")
_CANARY = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class FileKind:
    """A kind of file that a command writes."""

    name: str
    """Messages use this name, which includes its article."""
    matches: Callable[[Path], bool]
    """This says whether a regular file that is not empty is of this kind."""
    is_added_to: bool = False
    """Such a file is written in place. Any other is replaced by renaming a new file."""


@dataclass(frozen=True)
class FolderKind:
    """A kind of folder whose files no other output may replace."""

    name: str
    marker: str
    """Every folder of this kind holds a file with this name."""
    records: tuple[str, ...]
    """Names that match these patterns belong to the folder, whether or not they exist yet."""


def head_of(file: Path) -> str:
    """Returns the start of a file as text."""
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")


def _is_page(file: Path) -> bool:
    text = head_of(file)
    return text.startswith("<!doctype html>") and '<p class="brand">Proctor <span>' in text


def _is_trial_table(file: Path) -> bool:
    header = tuple(head_of(file).partition("\n")[0].rstrip().split(","))
    return "worker" in header and header == TRIAL_COLUMNS[: len(header)]


def _is_markdown_summary(file: Path) -> bool:
    lines = [line for line in head_of(file).splitlines() if line]
    if len(lines) < 3 or not _MARKDOWN_HEADING.fullmatch(lines[0]):
        return False
    rest = lines[2:]
    has_trials = any(line.startswith("- **Trials:** ") for line in rest)
    return has_trials and all(line.startswith(_MARKDOWN_LINE_STARTS) for line in rest)


def _is_junit(file: Path) -> bool:
    start = r'<\?xml [^>]*>\s*<testsuites>\s*<testsuite name="proctor audit '
    return bool(re.match(start, head_of(file)))


def _is_gateway_certificate(file: Path) -> bool:
    from cryptography import x509

    text = head_of(file)
    if text.count("-----BEGIN") != 1:
        return False
    try:
        certificate = x509.load_pem_x509_certificate(text.encode())
    except ValueError:
        return False
    return certificate.subject.rfc4514_string() == f"CN={AUTHORITY_NAME}"


def _is_policy(file: Path) -> bool:
    """A policy with a mistyped key is still a policy. So is one that sets nothing."""
    from inspect_proctor.files.toml import read_toml
    from inspect_proctor.policy import Policy

    try:
        names = {name.lower() for name in read_toml(file)} - {"format"}
    except InputError:
        return False
    if not names:
        # A Markdown heading and a Python comment are valid TOML too.
        return file.suffix == ".toml"
    return names <= Policy.model_fields.keys()


def _is_export(file: Path) -> bool:
    """Each row of an export has an id, and a canary that no other row has."""
    from inspect_proctor.tables import Column, read_table

    columns = [
        Column("id"),
        Column("canary", required=False),
        Column("vault_canary", required=False),
    ]
    try:
        rows = read_table(file, columns)
    except InputError:
        return False
    canaries = [row.text("vault_canary") or row.text("canary") for row in rows]
    if not canaries or len(set(canaries)) < len(canaries):
        return False
    return all(_CANARY.fullmatch(canary) for canary in canaries)


def _is_cases(file: Path) -> bool:
    """Only the form is judged here. The reader of cases judges each case before one is added."""
    return file.suffix.lower() == ".jsonl" and head_of(file).lstrip().startswith("{")


def _is_recording(file: Path) -> bool:
    import zlib

    with file.open("rb") as stream:
        start = stream.read(_HEAD_BYTES)
    if start.startswith(b"\x1f\x8b"):
        try:
            start = zlib.decompressobj(wbits=31).decompress(start, 16)
        except zlib.error:
            return False
    return start.startswith(b"WARC/")


def _is_queries(file: Path) -> bool:
    return bool(re.match(r'\{"format": \d+, "key": "[0-9a-f]{16}"', head_of(file)))


def _is_queries_key(file: Path) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{64}", head_of(file).strip()))


def _is_key(file: Path) -> bool:
    return bool(re.search(r"(?m)^(?:AGE-SECRET-KEY-1|-----BEGIN .*PRIVATE KEY)", head_of(file)))


PAGE = FileKind("a page that Proctor wrote", _is_page)
TRIAL_TABLE = FileKind("a report's CSV", _is_trial_table)
MARKDOWN_SUMMARY = FileKind("a report's Markdown", _is_markdown_summary)
JUNIT = FileKind("an audit's JUnit XML", _is_junit)
CERTIFICATE = FileKind("a gateway's certificate", _is_gateway_certificate)
POLICY = FileKind("a policy", _is_policy)
EXPORT = FileKind("a vault's export", _is_export)
CASES = FileKind("a file of cases in JSON Lines", _is_cases)
RECORDING = FileKind("a recorded web", _is_recording, is_added_to=True)
QUERIES = FileKind("a file of remembered queries", _is_queries, is_added_to=True)
QUERIES_KEY = FileKind("the key of remembered queries", _is_queries_key, is_added_to=True)
KEY = FileKind("a key", _is_key)

_SHARED_RECORDS = (".*", "PRIVATE.txt", "journal.jsonl", "reviews.jsonl")
RUN_FOLDER = FolderKind(
    "a run folder",
    "proctor-run.json",
    (
        *_SHARED_RECORDS,
        "proctor-run.json*",
        "queries.jsonl*",
        "logs",
        "unsaved",
        "refused",
        "options-only",
    ),
)
EXPERIMENT_FOLDER = FolderKind(
    "an experiment's folder",
    "proctor-experiment.json",
    (*_SHARED_RECORDS, "design.json", "pins.json", "cells.csv", "runs"),
)
VAULT = FolderKind("a vault", "vault.age", (".*", "*.age", "uses"))
FOLDER_KINDS = (VAULT, RUN_FOLDER, EXPERIMENT_FOLDER)


def description_of(file: Path) -> str:
    """Returns what a regular file is, for a message that refuses to write over it."""
    for kind in (KEY, PAGE, TRIAL_TABLE, MARKDOWN_SUMMARY, JUNIT, RECORDING, QUERIES, POLICY):
        if kind.matches(file):
            return kind.name
    text = head_of(file)
    if text.startswith("age-encryption.org/"):
        return "an encrypted file of a vault"
    if re.search(r"(?m)^@task\b", text):
        return "a task"
    if text.startswith("PK") and "_journal/" in text:
        return "an Inspect log"
    return "a file of another kind"
