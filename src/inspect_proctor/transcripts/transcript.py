"""A transcript, whatever wrote it: a flat list of parts in the order that they happened."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

PartKind = Literal["system", "user", "reasoning", "speech", "call", "result"]


class Part(Struct):
    kind: PartKind
    text: str = ""
    """Empty for a call, and for reasoning that the provider hid."""
    step: int = 0
    """The model turn, from 1 and across sub-agents. A result has its call's, and a prompt has the
    turn before it."""
    agent: str | None = None
    """The sub-agent that it belongs to. None is the main agent, so a prompt with a name here was
    written by another agent, and not by the user."""
    tool: str = ""
    arguments: Mapping[str, object] = {}
    """A call's. Input that is not an object is under "input"."""
    call_id: str | None = None
    failed: bool = False
    """Whether the log marks a result as an error."""


class Transcript(Struct):
    path: str
    record: int
    """Its place in the file, from 0. A damaged record keeps its number."""
    format: str
    parts: list[Part]
    sample: str | int | None = None
    epoch: int | None = None
    earlier_tries: list[list[Part]] = []
    """The parts of each try that ended in an error and was repeated, oldest first."""


class Damage(Struct, frozen=True):
    """A file or record that could not be read."""

    path: str
    line: int | None
    cause: str
    foreign: bool = False
    """Whether the whole file is something other than a transcript, as many in a folder are."""

    def __str__(self) -> str:
        return f"{self.path}{f', line {self.line}' if self.line else ''}: {self.cause}"
