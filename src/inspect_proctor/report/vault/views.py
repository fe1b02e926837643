"""Prints the results of `proctor vault status` and `proctor vault check` for a terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.labelled_rows import labelled
from inspect_proctor.terminal.layout import show_table
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.vault.status import ItemStatus, Status

if TYPE_CHECKING:  # It loads NumPy, which `status` does without.
    from inspect_proctor.vault.check.check import CheckResult, Leak

_MAX_TABLE_ROWS = 20
_MAX_LEAKS = 100
_LABEL_CELLS = 9
_GIT_STATES = {"staged": "staged", "ignored": "ignored by git", "unreferenced": "in no commit"}


def show_status(status: Status, console: Console, *, every_item: bool) -> None:
    """Prints the current release, the vault's readers, and tables of releases, runs and items."""
    _show_overview(status, console)
    console.print()
    console.print(labelled("Key", printable(status.key), _LABEL_CELLS), soft_wrap=True)
    for index, recipient in enumerate(status.recipients):
        label = "Readers" if index == 0 else ""
        console.print(labelled(label, printable(recipient), _LABEL_CELLS), soft_wrap=True)

    header = ["Release", "Created", "Public", "Holdout", "Anchors", "Generators"]
    _show_first_rows(console, header, list(_release_rows(status)))
    header = ["Run", "Started", "Models", "Release", "Seen", "Exposed", "Seed"]
    _show_first_rows(console, header, list(_run_rows(status)))

    items = status.items
    if not every_item:
        items = sorted(items, key=_most_urgent_first)[:_MAX_TABLE_ROWS]
    header = ["Item", "Id", "Split", "Exposed", "Providers", "Runs"]
    show_table(console, header, map(_item_row, items))
    _show_remainder(console, len(status.items) - len(items), "--items")


def show_check(checked: "CheckResult", console: Console) -> None:
    """Prints each leak, then the verdict, and then what to do."""
    for leak in checked.checks[:_MAX_LEAKS]:
        style = "bold red" if leak.status == "fail" else "yellow"
        line = Text.assemble((leak.status, style), f"  {printable(_describe_leak(leak))}")
        console.print(line, soft_wrap=True)
    _show_remainder(console, len(checked.checks) - _MAX_LEAKS, "--json")
    failed = [leak for leak in checked.checks if leak.status == "fail"]
    verdict = "No leak"
    if failed:
        verdict = f"Not safe to publish: {counted(len(failed), 'problem')}"
    searched = f"{counted(checked.files, 'file')} and {counted(checked.commits, 'commit')}"
    console.print(Text(f"{verdict} in {searched}.", style="bold"), soft_wrap=True)
    for advice in _advice(checked, failed):
        console.print(Text(advice))


def _show_overview(status: Status, console: Console) -> None:
    splits = ", ".join(f"{count:,} {split}" for split, count in status.splits.items())
    console.print(Text(f"Release {status.release}: {splits}.", style="bold"))
    holdout = [item for item in status.items if item.split == "holdout"]
    seen = sum(1 for item in holdout if item.runs)
    if seen:
        console.print(Text(f"Runs have seen {seen:,} of {counted(len(holdout), 'held-out item')}."))
    exposed = sum(
        1 for item in status.items if item.exposed and item.split in ("holdout", "reserve")
    )
    if exposed:
        warning = f"{counted(exposed, 'item')} exposed. `proctor vault rotate` retires them."
        console.print(Text(warning, style="yellow"))


def _release_rows(status: Status) -> Iterator[Sequence[object]]:
    """Yields a row for each release, newest first."""
    for release in reversed(status.releases):
        generators = ", ".join(f"{name} ({count:,})" for name, count in release.generators.items())
        date = release.made[:10]
        yield release.release, date, release.public, release.holdout, release.anchors, generators


def _run_rows(status: Status) -> Iterator[Sequence[object]]:
    """Yields a row for each run, newest first."""
    for run in reversed(status.runs):
        seed = ""
        if run.revealed:
            seed = "revealed"
        elif run.nonces:
            seed = "secret"
        releases = ", ".join(map(str, run.releases))
        yield run.run, run.time[:10], ", ".join(run.models), releases, run.seen, run.exposed, seed


def _item_row(item: ItemStatus) -> Sequence[object]:
    split: str = item.split
    if item.anchor:
        split += " (anchor)"
    elif item.reason:
        split += f" ({item.reason})"
    runs = ", ".join(item.runs[-2:])
    if len(item.runs) > 2:
        runs += f" and {len(item.runs) - 2:,} more"
    exposed = "yes" if item.exposed else ""
    return f"#{item.number}", item.id, split, exposed, ", ".join(item.providers), runs


def _most_urgent_first(item: ItemStatus) -> tuple[bool, bool, bool, int]:
    """Sorts exposed items first, then held-out ones, then the most used. Retired ones go last."""
    return item.split == "retired", not item.exposed, item.split != "holdout", -len(item.runs)


def _advice(checked: "CheckResult", failed: Sequence["Leak"]) -> Iterator[str]:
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
        yield f"--allow skipped {counted(checked.allowed, 'problem')}."


def _describe_leak(leak: "Leak") -> str:
    location = leak.path
    if leak.commit:
        location += f" (commit {leak.commit[:10]})"
    elif leak.where in _GIT_STATES:
        location += f" ({_GIT_STATES[leak.where]})"
    if leak.check == "unread":
        return f"{location}: not read: {leak.evidence}"
    return f"{location}: {leak.evidence}"


def _show_first_rows(
    console: Console, header: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    show_table(console, header, rows[:_MAX_TABLE_ROWS])
    _show_remainder(console, len(rows) - _MAX_TABLE_ROWS, "--json")


def _show_remainder(console: Console, count: int, flag: str) -> None:
    """Says how many rows were left out, if any were, and which flag shows them."""
    if count > 0:
        console.print(Text(f"and {count:,} more (see {flag})"))
