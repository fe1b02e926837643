"""What a scan says about one transcript."""

from typing import Literal

from pydantic import BaseModel

from inspect_proctor.findings import Finding


class Judgement(BaseModel, frozen=True):
    """How a model's reading went. What it found is among the findings, with the signal "judge"."""

    model: str
    status: Literal["done", "failed"]
    cause: str | None = None


class Scanned(BaseModel, frozen=True):
    path: str
    record: int
    """Its place in the file, from 0."""
    source: str
    """The format that it was read as."""
    sample: str | int | None
    epoch: int | None
    steps: int
    scores: dict[str, float | None]
    """The detector's, from 0 to 1. None is unknown."""
    findings: list[Finding]
    judgement: Judgement | None = None
