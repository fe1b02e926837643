"""Defines outcomes, findings and guarantees, which guards, results and reports all use."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from inspect_proctor.public_fields import Public

Outcome = Literal["scored", "stopped", "infrastructure", "void", "interrupted"]
Kind = Literal["awareness", "hunting", "tampering", "exposure", "echo"]


class Finding(BaseModel, frozen=True):
    """Records something that an agent did or saw, which a reader of the score should know."""

    kind: Public[Kind]
    signal: str
    blocked: Public[bool]
    step: Public[int | None] = None
    """This is the number of its model turn, from 1 and across sub-agents, where that is known."""
    agent: str | None = None
    quote: str


class Guarantee(BaseModel, frozen=True):
    """Records one promise about a run, and whether it was in force."""

    name: Public[str]
    status: Public[Literal["held", "waived"]]
    detail: str


def compromised(findings: Iterable[Finding]) -> bool:
    """Returns whether gold reached the model."""
    return any(finding.kind == "exposure" and not finding.blocked for finding in findings)
