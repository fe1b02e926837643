"""Defines what every reader returns: a transcript, or the damage that kept it from being read.

A transcript is a flat list of parts in the order that they happened, whatever program logged it.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

PartKind = Literal["system", "user", "reasoning", "speech", "call", "result"]


class Part(Struct):
    """Holds one prompt, piece of reasoning, reply, tool call or tool result."""

    kind: PartKind
    text: str = ""
    """This is empty for a call, and for reasoning that the provider hid."""
    step: int = 0
    """This counts model turns, from 1 and across sub-agents. A result has its call's step, and a
    prompt has that of the turn before it."""
    agent: str | None = None
    """This names the part's sub-agent, and is None for the main agent. So a prompt with a name
    here was written by another agent, and not by the user."""
    tool: str = ""
    arguments: Mapping[str, object] = {}
    """Only a call has arguments. Input that is not an object is under the key "input"."""
    call_id: str | None = None
    failed: bool = False
    """This is true for a result that the log marks as an error."""


class Transcript(Struct):
    """Holds what an agent was told and did in one trial, and says where that was read from."""

    path: str
    record: int
    """This is the transcript's place in its file, from 0. A damaged record keeps its number."""
    format: str
    parts: list[Part]
    sample: str | int | None = None
    epoch: int | None = None
    earlier_tries: list[list[Part]] = []
    """These are the parts of each try that ended in an error and was repeated, oldest first."""


class Damage(Struct, frozen=True):
    """Names a file or record that could not be read, and the cause."""

    path: str
    line: int | None
    cause: str
    is_other_kind_of_file: bool = False
    """This is true if the whole file is something other than a transcript, as many files are."""

    def __str__(self) -> str:
        if self.line:
            return f"{self.path}, line {self.line}: {self.cause}"
        return f"{self.path}: {self.cause}"
