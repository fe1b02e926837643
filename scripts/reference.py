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
_BLOCK = re.compile(r"(<!-- (keys: \w+|commands) -->\n).*?(<!-- end -->)", re.DOTALL)


def current(page: Path) -> str:
    """The page with its generated parts brought up to date."""

    def block(found):
        name = found[2].removeprefix("keys: ")
        lines = commands() if name == "commands" else keys(getattr(Policy(), name))
        return "".join([found[1], *(f"{line}\n" for line in lines), found[3]])

    return _BLOCK.sub(block, page.read_text())


def keys(section):
    meanings = {}
    for kind in reversed([each for each in type(section).__mro__ if issubclass(each, Section)]):
        for field, text in pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                meanings[field.target.id] = " ".join(text.value.value.split()).removesuffix(".")
    yield from ("| Key | Default | Meaning |", "|---|---|---|")
    for key, value in section:
        if type(value) is int and value >= 2**20:
            value = format_size(value)
        default = "" if value is None or isinstance(value, Section) else f"`{json.dumps(value)}`"
        yield f"| `{key}` | {default} | {meanings[key]} |"


def commands(command=None, parent=None, name="proctor"):
    command = command or typer.main.get_command(app)
    context = command.context_class(command, parent, name, terminal_width=100)
    if hasattr(command, "commands"):
        for each in command.list_commands(context):
            yield from commands(command.commands[each], context, each)
    else:
        yield from (
            f"## {context.command_path}",
            "",
            "```text",
            command.get_help(context),
            "```",
            "",
        )


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        if (text := current(page)) != page.read_text():
            page.write_text(text)
