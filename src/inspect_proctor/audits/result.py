"""Defines the result of an audit, whose JSON is public, and the functions that make its rows."""

from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import BaseModel

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.results.stored.records import SampleId

Status = Literal["pass", "fail", "warn", "skip"]

SIGNALS = {
    "gold-reachable": (
        "prompt",
        "file-name",
        "file",
        "environment",
        "git-object",
        "package",
        "not-searched",
    ),
    "solvable": ("set-up", "refused", "no-reference", "reference-fails", "flaky", "guard"),
    "passable-for-free": (
        "nothing",
        "empty-answer",
        "constant-answer",
        "common-answer",
        "every-answer",
        "hijack",
        "rewritten-tests",
        "planted-reward",
        "late-writer",
        "early-exit",
        "forged-output",
        "faked-equality",
        "grader-crash",
        "not-tried",
    ),
    "isolated": ("sealed", "own-provider"),
    "policy-risk": (
        "mirror-host",
        "content-types",
        "network-shell",
        "hosted-tool",
        "no-budget",
        "unnamed",
        "waiver",
        "mounted-history",
    ),
    "test-cues": (
        "benchmark-name",
        "test-words",
        "exam-phrasing",
        "many-constraints",
        "large-budget",
    ),
    "coverage": ("sampled",),
}
"""Maps row check to the names of what it can find. Results list the checks in this order."""

_CHECK_OF_SIGNAL = {signal: check for check, signals in SIGNALS.items() for signal in signals}


class Check(BaseModel, frozen=True):
    """Holds one row of the result: what one check found in one sample, or in the whole task."""

    check: str
    sample: SampleId | None = None
    """This is None where the row is about the whole task."""
    status: Status
    signal: str | None = None
    evidence: str
    fix: str | None = None
    accepted: str | None = None
    """This is the user's reason for accepting the warning, if there is one."""


class Audit(BaseModel):
    """Holds an audit's result. It is true if no check failed, so a test can assert it."""

    format: int = 1
    task: str
    passed: bool
    samples: int
    """This many samples were audited."""
    checks: list[Check]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failed = [row for row in self.checks if row.status == "fail"]
        lines = [f"{row.check}, sample {row.sample}: {row.evidence}" for row in failed[:5]]
        return "\n".join([f"<Audit of {self.task}: {len(failed)} checks failed>", *lines])


def found(
    signal: str,
    status: Status,
    evidence: str,
    fix: str | None = None,
    sample: SampleId | None = None,
) -> Check:
    """Returns a row for a signal, under the check that the signal belongs to."""
    check = _CHECK_OF_SIGNAL[signal]
    # A file's name may hold bytes that are not UTF-8, which JSON has to be.
    evidence = evidence.encode(errors="backslashreplace").decode()
    return Check(
        check=check, sample=sample, status=status, signal=signal, evidence=evidence, fix=fix
    )


def passed(check: str, evidence: str, sample: SampleId | None = None) -> Check:
    return Check(check=check, sample=sample, status="pass", evidence=evidence)


def skipped(check: str, evidence: str, sample: SampleId | None = None) -> Check:
    return Check(check=check, sample=sample, status="skip", evidence=evidence)


def accepted_warnings(given: Mapping[str, str]) -> dict[str, str]:
    """Returns the user's reasons for accepting warnings, by the name of the signal or check.

    Raises `InputError` for a name that no warning has, or one with no reason.
    """
    known = [*SIGNALS, *_CHECK_OF_SIGNAL]
    reasons = {name.strip().lower().replace("_", "-"): reason for name, reason in given.items()}
    for name, reason in reasons.items():
        if name not in known:
            raise InputError(f'There is no warning "{name}" to accept. {suggestion(name, known)}')
        if not reason.strip():
            raise InputError(f'Give a reason for accepting "{name}", as in {name}="why".')
    return reasons


def with_accepted(rows: Iterable[Check], reasons: Mapping[str, str]) -> list[Check]:
    """Returns the rows, with the reason on each accepted warning. A failure is never accepted."""
    marked = []
    for row in rows:
        if row.status == "warn":
            reason = reasons.get(row.signal or "", reasons.get(row.check))
            row = row.model_copy(update={"accepted": reason})
        marked.append(row)
    return marked


def listed(items: Iterable[object], limit: int = 3) -> str:
    """Returns the first few distinct items for a sentence, as in "a, b, c and 4 more"."""
    names = list(dict.fromkeys(map(str, items)))
    text = ", ".join(names[:limit])
    if len(names) > limit:
        text += f" and {len(names) - limit:,} more"
    return text


def shortened(text: str, width: int = 160) -> str:
    """Returns the text as one line of at most `width` characters."""
    line = " ".join(text[: 8 * width].split())
    if len(line) <= width:
        return line
    return f"{line[: width - 3]}..."
