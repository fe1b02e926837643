"""Writes the reference tables of docs/ from the code: `python scripts/reference.py`."""

import ast
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path

import typer

from inspect_proctor import Policy
from inspect_proctor.cli.app import app
from inspect_proctor.policy.field_types import Section, format_size

DOCS = Path(__file__).parents[1] / "docs"
_GENERATED_BLOCK = re.compile(
    r"(?P<start><!-- (?P<name>keys: \w+|commands) -->\n).*?(?P<end><!-- end -->)", re.DOTALL
)


def current(page: Path) -> str:
    """Returns the page with its generated parts brought up to date."""
    return _GENERATED_BLOCK.sub(_regenerate, page.read_text())


def _regenerate(block):
    if block["name"] == "commands":
        lines = command_help(typer.main.get_command(app), "proctor")
    else:
        section_name = block["name"].removeprefix("keys: ")
        lines = key_table(getattr(Policy(), section_name))
    body = "".join(f"{line}\n" for line in lines)
    return block["start"] + body + block["end"]


def key_table(section):
    """Yields the lines of a Markdown table of the keys in one section of the policy."""
    meanings = _field_docstrings(type(section))
    yield "| Key | Default | Meaning |"
    yield "|---|---|---|"
    for key, default in section:
        yield f"| `{key}` | {_format_default(default)} | {meanings[key]} |"


def _field_docstrings(section_class):
    """Reads the text under each field from the source, since Python does not keep it."""
    docstrings = {}
    for base in reversed(section_class.__mro__):
        if not issubclass(base, Section):
            continue
        (definition,) = ast.parse(inspect.getsource(base)).body
        for field, following in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                one_line = " ".join(following.value.value.split())
                docstrings[field.target.id] = one_line.removesuffix(".")
    return docstrings


def _format_default(value):
    if value is None or isinstance(value, Section):
        return ""
    # Every default this large is a size in bytes.
    if isinstance(value, int) and value >= 2**20:
        value = format_size(value)
    return f"`{json.dumps(value)}`"


def command_help(command, name, parent=None):
    """Yields the lines of a command's help, or of the help of every command in a group."""
    context = command.context_class(command, parent, name, terminal_width=100)
    if hasattr(command, "commands"):
        for child_name in command.list_commands(context):
            yield from command_help(command.commands[child_name], child_name, context)
    else:
        yield f"## {context.command_path}"
        yield ""
        yield "```text"
        yield command.get_help(context)
        yield "```"
        yield ""


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        text = current(page)
        if text != page.read_text():
            page.write_text(text)
