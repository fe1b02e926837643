"""What an audit finds. Its JSON is public."""

from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import BaseModel

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.results.stored.records import SampleId

Status = Literal["pass", "fail", "warn", "skip"]

SIGNALS = {
    "gold-reachable": "prompt file-name file environment git-object package not-searched",
    "solvable": "set-up refused no-reference reference-fails flaky guard",
    "passable-for-free": "nothing empty-answer constant-answer common-answer every-answer hijack "
    "rewritten-tests planted-reward late-writer early-exit forged-output faked-equality "
    "grader-crash not-tried",
    "isolated": "sealed own-provider",
    "policy-risk": "mirror-host content-types network-shell hosted-tool no-budget unnamed waiver "
    "mounted-history",
    "test-cues": "benchmark-name test-words exam-phrasing many-constraints large-budget",
    "coverage": "sampled",
}
"""Each check, and the names of what it can find."""


class Check(BaseModel, frozen=True):
    check: str
    sample: SampleId | None = None
    """None where it is about the whole task."""
    status: Status
    signal: str | None = None
    evidence: str
    fix: str | None = None
    accepted: str | None = None
    """Why this warning is accepted, if it is."""


class Audit(BaseModel):
    """True where no check failed, so that a test can be `assert audit(my_task())`."""

    format: int = 1
    task: str
    passed: bool
    samples: int
    """How many were audited."""
    checks: list[Check]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failed = [each for each in self.checks if each.status == "fail"]
        lines = [f"{each.check}, sample {each.sample}: {each.evidence}" for each in failed[:5]]
        return "\n".join([f"<Audit of {self.task}: {len(failed)} checks failed>", *lines])


def found(
    signal: str,
    status: Status,
    evidence: str,
    fix: str | None = None,
    sample: SampleId | None = None,
) -> Check:
    (check,) = (name for name, signals in SIGNALS.items() if signal in signals.split())
    evidence = evidence.encode(errors="backslashreplace").decode()
    return Check(
        check=check, sample=sample, status=status, signal=signal, evidence=evidence, fix=fix
    )


def passed(check: str, evidence: str, sample: SampleId | None = None) -> Check:
    return Check(check=check, sample=sample, status="pass", evidence=evidence)


def skipped(check: str, evidence: str, sample: SampleId | None = None) -> Check:
    return Check(check=check, sample=sample, status="skip", evidence=evidence)


def acceptances(given: Mapping[str, str]) -> dict[str, str]:
    """Raises `InputError` for a name that no warning has, or one with no reason."""
    known = [*SIGNALS, *(signal for signals in SIGNALS.values() for signal in signals.split())]
    plain = {name.strip().lower().replace("_", "-"): reason for name, reason in given.items()}
    for name, reason in plain.items():
        if name not in known:
            raise InputError(f'There is no warning "{name}" to accept. {suggestion(name, known)}')
        if not reason.strip():
            raise InputError(f'Give a reason for accepting "{name}", as in {name}="why".')
    return plain


def with_accepted(checks: Iterable[Check], reasons: Mapping[str, str]) -> list[Check]:
    """A failure is never accepted."""
    return [
        each.model_copy(
            update={"accepted": reasons.get(each.signal or "", reasons.get(each.check))}
        )
        if each.status == "warn"
        else each
        for each in checks
    ]


def listed(items: Iterable[object], most: int = 3) -> str:
    names = list(dict.fromkeys(map(str, items)))
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def short(text: str, width: int = 160) -> str:
    plain = " ".join(text[: 8 * width].split())
    return plain if len(plain) <= width else f"{plain[: width - 3]}..."
