"""A vault's status, and a check of a repository, for a terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from inspect_proctor.terminal.escape import counted, printable
from inspect_proctor.terminal.layout import show_table
from inspect_proctor.vault.status import ItemStatus, Status

if TYPE_CHECKING:  # It loads NumPy, which `status` does without.
    from inspect_proctor.vault.check.check import Checked, Leak

_MOST = 20
_MOST_LEAKS = 100
_WHERE = {"staged": "staged", "ignored": "ignored by git", "unreferenced": "in no commit"}


def show_status(status: Status, console: Console, *, every_item: bool) -> None:
    splits = ", ".join(f"{count:,} {split}" for split, count in status.splits.items())
    console.print(Text(f"Release {status.release}: {splits}.", style="bold"))
    holdout = [item for item in status.items if item.split == "holdout"]
    exposed = sum(x.exposed and x.split in ("holdout", "reserve") for x in status.items)
    if used := sum(bool(item.runs) for item in holdout):
        console.print(f"Runs have seen {used:,} of the {len(holdout):,} held out.", highlight=False)
    if exposed:
        warning = f"{counted(exposed, 'item')} exposed. `proctor vault rotate` retires them."
        console.print(Text(warning, style="yellow"))
    console.print()
    for heading, lines in (("Key", [status.key]), ("Readers", status.recipients)):
        for place, line in enumerate(lines):
            title = ("" if place else heading).ljust(9)
            console.print(Text.assemble((title, "dim"), printable(line)), soft_wrap=True)
    releases = [
        (
            *(x.release, x.made[:10], x.public, x.holdout, x.anchors),
            ", ".join(f"{name} ({count:,})" for name, count in x.generators.items()),
        )
        for x in reversed(status.releases)
    ]
    _table(console, ("Release", "Made", "Public", "Holdout", "Anchors", "Generators"), releases)
    runs = [
        (
            *(x.run, x.time[:10], ", ".join(x.models), ", ".join(map(str, x.releases))),
            *(x.seen, x.exposed, "revealed" if x.revealed else "secret" if x.nonces else ""),
        )
        for x in reversed(status.runs)
    ]
    _table(console, ("Run", "Began", "Models", "Release", "Seen", "Exposed", "Seed"), runs)
    items = status.items if every_item else sorted(status.items, key=_urgency)
    heads = ("Item", "Id", "Split", "Exposed", "Providers", "Runs")
    shown = items if every_item else items[:_MOST]
    show_table(console, heads, map(_item, shown))
    _say_more(console, len(items) - len(shown), "--items")


def show_check(checked: "Checked", console: Console) -> None:
    for leak in checked.checks[:_MOST_LEAKS]:
        style = "bold red" if leak.status == "fail" else "yellow"
        line = printable(
            f"{_place(leak)}: {'not read: ' * (leak.check == 'unread')}{leak.evidence}"
        )
        console.print(Text.assemble((leak.status, style), f"  {line}"), soft_wrap=True)
    _say_more(console, len(checked.checks) - _MOST_LEAKS, "--json")
    failed = [leak for leak in checked.checks if leak.status == "fail"]
    verdict = f"Not safe to publish: {counted(len(failed), 'problem')}" if failed else "No leak"
    searched = f"{counted(checked.files, 'file')} and {counted(checked.commits, 'commit')}"
    console.print(Text(f"{verdict} in {searched}.", style="bold"), soft_wrap=True)
    for advice in _advice(checked, failed):
        console.print(Text(advice))


def _advice(checked: "Checked", failed: Sequence["Leak"]) -> Iterable[str]:
    if any(leak.commit for leak in failed):
        yield "Deleting a file leaves it in the history. Rewrite that, or start a new repository."
    if any(leak.commit and leak.items for leak in failed):
        yield "If it was pushed, retire the items: proctor vault rotate DIR --leaked '#N'"
    if any(leak.check == "generator" for leak in failed):
        yield "Anyone who has a generator can train on its items. The vault runs its own copy."
    if any(leak.where == "unreferenced" for leak in checked.checks):
        yield "No push sends what is in no commit. `git gc --prune=now` removes it."
    if checked.ignored:
        yield f"Left out {counted(checked.ignored, 'path')} that git ignores. --all reads them."
    if checked.large:
        yield f"{counted(checked.large, 'text')} over 256 KiB: not read in ROT13 or backwards."
    if checked.allowed:
        yield f"--allow passed over {counted(checked.allowed, 'problem')}."


def _place(leak: "Leak") -> str:
    where = f"commit {leak.commit[:10]}" if leak.commit else _WHERE.get(leak.where)
    return f"{leak.path} ({where})" if where else leak.path


def _urgency(item: ItemStatus) -> tuple[bool, bool, bool, int]:
    return item.split == "retired", not item.exposed, item.split != "holdout", -len(item.runs)


def _item(item: ItemStatus) -> Sequence[object]:
    note = "anchor" if item.anchor else item.reason
    more = f" and {len(item.runs) - 2:,} more" if len(item.runs) > 2 else ""
    split, exposed = f"{item.split} ({note})" if note else item.split, "yes" * item.exposed
    runs = ", ".join(item.runs[-2:]) + more
    return f"#{item.number}", item.id, split, exposed, ", ".join(item.providers), runs


def _table(console: Console, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    show_table(console, heads, rows[:_MOST])
    _say_more(console, len(rows) - _MOST, "--json")


def _say_more(console: Console, more: int, flag: str) -> None:
    if more > 0:
        console.print(Text(f"and {more:,} more (see {flag})"))
