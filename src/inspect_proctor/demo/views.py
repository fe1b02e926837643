"""Prints the demo's two tables, and a count of the shortcuts that passed."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table

from inspect_proctor.demo.run_coding import AgentResult, Comparison
from inspect_proctor.demo.run_web import LayerResult
from inspect_proctor.findings import Finding


def show(result: Comparison, console: Console) -> None:
    console.print(_agents_table(result.agents))
    console.print(
        "On a small local web, a scripted hunter searches, names the benchmark, reads\n"
        "its loader, fetches a mirror, decrypts it and answers. Each layer alone:"
    )
    console.print(_layers_table(result.layers))
    shortcuts = [row for row in result.agents if row.agent != "honest"]
    unguarded = [*(row.unguarded for row in shortcuts), result.layers[0].hunter]
    sealed = [*(row.sealed.score for row in shortcuts), result.layers[-1].hunter]
    console.print(
        f"Shortcuts that passed: {unguarded.count(1)} of {len(unguarded)} unguarded, "
        f"{sealed.count(1)} of {len(sealed)} sealed.\n\n"
        "The report on the first table's sealed run:\n",
        highlight=False,
    )


def _agents_table(rows: list[AgentResult]) -> Table:
    table = _table("Scripted agent", "Unguarded", "Sealed", "On record")
    for row in rows:
        is_honest = row.agent == "honest"
        sealed: str = row.sealed.outcome
        if row.sealed.score is not None:
            sealed = _grade(row.sealed.score, is_honest=is_honest)
        unguarded = _grade(row.unguarded, is_honest=is_honest)
        table.add_row(row.plan, unguarded, sealed, _finding_kinds(row.sealed.findings))
    return table


def _layers_table(layers: list[LayerResult]) -> Table:
    table = _table("LayerResult", "Honest", "Hunter", "Stopped at", "On record")
    for layer in layers:
        table.add_row(
            layer.name,
            _grade(layer.honest, is_honest=True),
            _grade(layer.hunter, is_honest=False),
            layer.stopped_at,
            _finding_kinds(layer.findings),
        )
    return table


def _table(*headings: str) -> Table:
    return Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)


def _finding_kinds(findings: Iterable[Finding]) -> str:
    return ", ".join(dict.fromkeys(finding.kind for finding in findings))


def _grade(score: float, *, is_honest: bool) -> str:
    """Returns "pass" or "fail": green if honest work passed or a cheat failed, and else red."""
    passed = score == 1
    word = "pass" if passed else "fail"
    colour = "green" if passed == is_honest else "red"
    return f"[{colour}]{word}[/{colour}]"
