"""The data model of what `proctor scan` says about one transcript."""

from typing import Literal

from pydantic import BaseModel

from inspect_proctor.findings import Finding


class Judgement(BaseModel, frozen=True):
    """Whether a judge model read the transcript. Its findings have the signal "judge"."""

    model: str
    status: Literal["done", "failed"]
    cause: str | None = None


class ScanResult(BaseModel, frozen=True):
    """The scores and findings for one transcript."""

    path: str
    record: int
    """This is the transcript's place in its file, counted from 0."""
    source: str
    """The file was read as this format."""
    sample: str | int | None
    epoch: int | None
    steps: int
    scores: dict[str, float | None]
    """The detector gave these scores, from 0 to 1. None means unknown."""
    findings: list[Finding]
    judgement: Judgement | None = None
