"""Builds flags and arguments in one style, and declares those that several commands share.

The flags that are passed on to a model are in `model_flags.py`.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from inspect_proctor.cli.paths import READ, Written
from inspect_proctor.files import kinds


def flag(help: str, *names: str, metavar: str = "N", **settings: Any) -> Any:
    """Returns a flag that takes a value. Its help has to state any default that matters."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **settings)


def switch(name: str, help: str) -> Any:
    """Returns a flag that takes no value."""
    return typer.Option(name, help=help)


def argument(metavar: str, help: str) -> Any:
    """Returns a positional argument."""
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def file_flag(help: str, *names: str) -> Any:
    """Returns a flag that takes a file."""
    return flag(help, *names, metavar="FILE")


def pairs_flag(help: str, *names: str) -> Any:
    """Returns a flag that takes NAME=VALUE."""
    return flag(help, *names, metavar="NAME=VALUE")


def command_group(help: str) -> typer.Typer:
    """Returns a command that has commands of its own."""
    return typer.Typer(help=help, no_args_is_help=True, rich_markup_mode=None)


Json = Annotated[bool, switch("--json", "Print the result as JSON.")]
TaskName = Annotated[
    str, argument("TASK", "task.py, task.py@name, package/name or a Harbor folder."), READ
]
TaskArgs = Annotated[list[str] | None, pairs_flag("An argument of the task.", "-T")]
TaskConfig = Annotated[Path | None, file_flag("Task arguments, as YAML or JSON."), READ]
TaskPolicy = Annotated[
    Path | None, file_flag("The policy. Default: proctor.toml beside the task."), READ
]
Html = Annotated[
    Path | None,
    file_flag("Write one page that works offline. - is standard output."),
    Written(kinds.PAGE),
]
VaultKey = Annotated[
    Path | None,
    file_flag("The vault's key. Default: PROCTOR_VAULT_KEY, else the config folder."),
    READ,
]
