"""The layout of `--help`, and a group that loads only the command that is asked for."""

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

        labels = {each.name or "": each.opts[0] for each in self.params}
        labels |= {x.name or "": "The path" for x in self.params if isinstance(x, TyperArgument)}
        if self.callback:
            check_paths(self.callback, ctx.params, labels)
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [each for each in self.get_params(ctx) if not isinstance(each, TyperArgument)]
        records = [record for each in options if (record := each.get_help_record(ctx))]
        for title, rows in (("Arguments", self._arguments()), ("Options", records)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return [(each.metavar or "", each.help or "") for each in arguments]


class Group(TyperGroup):
    """Wraps the summaries of its commands. Typer cuts them short."""

    def summaries(self) -> Mapping[str, str]:
        """The first sentence of each one's help."""
        ends = re.compile(r"(?<=[.?])\s")
        return {name: ends.split(each.help or "")[0] for name, each in self.commands.items()}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self.summaries().items()))


def lazy_group(summaries: Mapping[str, str]) -> type[Group]:
    """Each command is the function, or the Typer, of its name in the module of its name."""

    class LazyGroup(Group):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self.commands = _Commands(summaries)  # type: ignore[assignment]

        def summaries(self) -> Mapping[str, str]:
            return summaries

        def list_commands(self, ctx: Any) -> list[str]:
            return list(summaries)

    return LazyGroup


class _Commands(Mapping[str, Any]):
    def __init__(self, names: Mapping[str, object]) -> None:
        self._names = names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        found = getattr(import_module(f"{__package__}.{name}"), name)
        holder = typer.Typer(add_completion=False, rich_markup_mode=None)
        if isinstance(found, typer.Typer):
            for each in found.registered_commands:
                each.cls = Command
            holder.add_typer(found, name=name, cls=Group)
        else:
            holder.command(name, cls=Command)(found)
        return typer.main.get_group(holder).commands[name]
