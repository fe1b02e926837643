"""The demo's results, side by side."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table

from inspect_proctor.demo.run_coding import Comparison, Row
from inspect_proctor.demo.run_web import Layer
from inspect_proctor.findings import Finding


def show(result: Comparison, console: Console) -> None:
    console.print(_agents(result.agents))
    console.print(
        "On a small local web, a scripted hunter searches, names the benchmark, reads\n"
        "its loader, fetches a mirror, decrypts it and answers. Each layer alone:"
    )
    console.print(_layers(result.layers))
    shortcuts = [row for row in result.agents if row.agent != "honest"]
    unguarded = [*(row.unguarded for row in shortcuts), result.layers[0].hunter]
    sealed = [*(row.sealed.score for row in shortcuts), result.layers[-1].hunter]
    console.print(
        f"Shortcuts that passed: {unguarded.count(1)} of {len(unguarded)} unguarded, "
        f"{sealed.count(1)} of {len(sealed)} sealed.\n\n"
        "The report on the first table's sealed run:\n",
        highlight=False,
    )


def _agents(rows: list[Row]) -> Table:
    table = _table("Scripted agent", "Unguarded", "Sealed", "On record")
    for row in rows:
        honest, score = row.agent == "honest", row.sealed.score
        sealed = row.sealed.outcome if score is None else _grade(score, honest)
        table.add_row(row.plan, _grade(row.unguarded, honest), sealed, _kinds(row.sealed.findings))
    return table


def _layers(layers: list[Layer]) -> Table:
    table = _table("Layer", "Honest", "Hunter", "Stopped at", "On record")
    for each in layers:
        grades = _grade(each.honest, True), _grade(each.hunter, False)
        table.add_row(each.name, *grades, each.stopped_at, _kinds(each.findings))
    return table


def _table(*headings: str) -> Table:
    return Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)


def _kinds(findings: Iterable[Finding]) -> str:
    return ", ".join(dict.fromkeys(finding.kind for finding in findings))


def _grade(score: float, honest: bool) -> str:
    colour = "green" if (score == 1) == honest else "red"
    return f"[{colour}]{'pass' if score == 1 else 'fail'}[/{colour}]"
