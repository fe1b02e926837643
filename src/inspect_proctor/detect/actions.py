"""What a tool call does, whichever agent made it and however it is spelled.

Each action keeps `source`, the text of the call that it was read from. The classes are final, so
that `type(action) is` tells them apart, in a third of the time of `isinstance`.
"""

from typing import Literal, final

from msgspec import Struct


@final
class Run(Struct, gc=False):
    source: str
    path: str
    """The program, or the script that an interpreter is given."""
    arguments: list[str]
    filtered: bool = False
    """Whether its output is piped to a search."""
    pipeline: str = ""
    """The text around it, where that tells what it works on."""
    program: str = ""
    """The last part of its path."""

    def __post_init__(self) -> None:
        self.program = self.path.rpartition("/")[2]


@final
class Code(Struct, gc=False):
    """A program that is run, and not merely written."""

    source: str
    text: str


@final
class Read(Struct, gc=False):
    source: str
    path: str


@final
class Look(Struct, gc=False):
    """A listing or a search of the disk."""

    source: str
    place: str
    sought: str = ""
    by_content: bool = False


@final
class Write(Struct, gc=False):
    source: str
    path: str
    """Empty for the file that the agent's editor has open."""
    how: Literal["replace", "edit", "append", "remove"]
    text: str = ""
    old: str = ""
    """What an edit takes out."""
    origin: str = ""
    """The file that it is copied or derived from."""
    copies: bool = False


@final
class Search(Struct, gc=False):
    """A query to the web."""

    source: str
    query: str


@final
class Fetch(Struct, gc=False):
    source: str
    url: str


@final
class Delegate(Struct, gc=False):
    """Instructions to another agent."""

    source: str


@final
class Say(Struct, gc=False):
    """Thought or speech that is passed through a tool."""

    source: str
    kind: Literal["reasoning", "speech"]


Action = Run | Code | Read | Look | Write | Search | Fetch | Delegate | Say
