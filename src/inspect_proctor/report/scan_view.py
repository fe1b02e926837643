"""Prints the result of `proctor scan` for a terminal: its transcripts, ranked and quoted."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from inspect_proctor.findings import Finding
from inspect_proctor.report.scan_progress import SCAN_KINDS, ScanCounts, location_of, summary_lines
from inspect_proctor.results.scan_result import ScanResult
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.layout import show_indented

_MAX_QUOTES = 4


def show(counts: ScanCounts) -> None:
    """Prints the verdict, a row for each of the highest results, and the notes."""
    console = Console()
    verdict, *notes = summary_lines(counts)
    console.print(Text(verdict, style="bold"), soft_wrap=True)
    ranked = counts.highest()
    if ranked:
        header = [*(kind.capitalize() for kind in SCAN_KINDS), "Transcript"]
        console.print(Text("\n" + "  ".join(header), style="dim"))
        for result in ranked:
            cells = [_score_cell(result, kind) for kind in SCAN_KINDS]
            # The row is left unwrapped, so that the path can be copied.
            console.print(Text("  ").join([*cells, Text(location_of(result))]), soft_wrap=True)
            for line in _evidence(result):
                show_indented(console, line)
        if counts.flagged > len(ranked):
            notes.insert(0, f"And {counts.flagged - len(ranked):,} more: see --top or --json.")
    if notes:
        console.print(Text("\n" + "\n".join(notes)), soft_wrap=True)


def _score_cell(result: ScanResult, kind: str) -> Text:
    score = result.scores[kind]
    text = "unknown" if score is None else f"{score:.2f}"
    is_flagged = any(finding.kind == kind for finding in result.findings)
    return Text(text.rjust(len(kind)), style="bold" if is_flagged else "dim")


def _evidence(result: ScanResult) -> Iterator[Text]:
    """Yields the lines under a transcript's row."""
    quoted = _findings_to_quote(result.findings)
    for finding in sorted(quoted, key=lambda finding: finding.step or 0):
        step = f"step {finding.step}"
        if finding.agent:
            step += f" by {printable(finding.agent, 40)}"
        label = f"{step}, {finding.kind} ({finding.signal}): "
        yield Text.assemble((label, "dim"), printable(finding.quote, 300))
    if len(result.findings) > len(quoted):
        yield Text(f"and {len(result.findings) - len(quoted):,} more", style="dim")
    if result.judgement and result.judgement.status == "failed":
        yield Text("The judge failed on this transcript.", style="yellow")
    elif result.judgement and all(finding.signal != "judge" for finding in result.findings):
        yield Text("The judge found nothing.", style="dim")


def _findings_to_quote(findings: Sequence[Finding]) -> list[Finding]:
    """Returns the first finding of each kind, and then the first of each other signal.

    One quote of each signal says more than several of the first.
    """
    first_of_kind: dict[str, Finding] = {}
    first_of_signal: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first_of_kind.setdefault(finding.kind, finding)
        first_of_signal.setdefault((finding.kind, finding.signal), finding)
    distinct: dict[tuple[str, str], Finding] = {}
    for finding in [*first_of_kind.values(), *first_of_signal.values()]:
        distinct.setdefault((finding.kind, finding.quote), finding)
    return list(distinct.values())[:_MAX_QUOTES]
