"""Adapts Typer's classes: they lay out `--help`, check paths, and load a command only on use."""

import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup


class Command(TyperCommand):
    """Checks its paths before it runs, and shows an argument by its name alone, as the manual does.

    Typer would add braces and a type.
    """

    def invoke(self, ctx: Any) -> Any:
        from inspect_proctor.cli.paths import check_paths

        labels = {}
        for parameter in self.params:
            is_argument = isinstance(parameter, TyperArgument)
            labels[parameter.name or ""] = "The path" if is_argument else parameter.opts[0]
        if self.callback:
            check_paths(self.callback, ctx.params, labels)
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._argument_rows())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = {"Arguments": self._argument_rows(), "Options": self._option_rows(ctx)}
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _argument_rows(self) -> list[tuple[str, str]]:
        return [
            (parameter.metavar or "", parameter.help or "")
            for parameter in self.params
            if isinstance(parameter, TyperArgument)
        ]

    def _option_rows(self, ctx: Any) -> list[tuple[str, str]]:
        rows = [
            parameter.get_help_record(ctx)
            for parameter in self.get_params(ctx)
            if not isinstance(parameter, TyperArgument)
        ]
        # A hidden flag has no row.
        return [row for row in rows if row]


class Group(TyperGroup):
    """Wraps the summaries of its commands. Typer cuts them short."""

    def summaries(self) -> Mapping[str, str]:
        """Returns the first sentence of each command's help."""
        sentence_end = re.compile(r"(?<=[.?])\s")
        return {
            name: sentence_end.split(command.help or "")[0]
            for name, command in self.commands.items()
        }

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self.summaries().items()))


def lazy_group(summaries: Mapping[str, str]) -> type[Group]:
    """Returns a group that lists these commands without importing any of them."""

    class LazyGroup(Group):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self.commands = _LazyCommands(summaries)  # type: ignore[assignment]

        def summaries(self) -> Mapping[str, str]:
            return summaries

        def list_commands(self, ctx: Any) -> list[str]:
            return list(summaries)

    return LazyGroup


class _LazyCommands(Mapping[str, Any]):
    """Imports a command when it is looked up. `scan` is the function `scan` in `cli/scan.py`."""

    def __init__(self, names: Mapping[str, object]) -> None:
        self._names = names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        definition = getattr(import_module(f"{__package__}.{name}"), name)
        # Typer builds a command only as a part of an app, so it gets an app of its own.
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        if isinstance(definition, typer.Typer):
            for subcommand in definition.registered_commands:
                subcommand.cls = Command
            app.add_typer(definition, name=name, cls=Group)
        else:
            app.command(name, cls=Command)(definition)
        return typer.main.get_group(app).commands[name]
