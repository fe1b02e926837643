"""A scan for a terminal: its transcripts ranked, with quotes."""

from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from inspect_proctor.findings import Finding
from inspect_proctor.report.scan_progress import KINDS, Tally, place, summary
from inspect_proctor.results.scan_result import Scanned
from inspect_proctor.terminal.escape import printable

_QUOTES = 4


def show(tally: Tally) -> None:
    console = Console()
    head, *notes = summary(tally)
    console.print(Text(head, style="bold"), soft_wrap=True)
    if ranked := tally.highest():
        heads = [*(kind.capitalize() for kind in KINDS), "Transcript"]
        console.print(Text("\n" + "  ".join(heads), style="dim"))
        for result in ranked:
            cells = [*(_score(result, kind) for kind in KINDS), Text(place(result))]
            # Left unwrapped, so that the path can be copied.
            console.print(Text("  ").join(cells), soft_wrap=True)
            for line in _evidence(result):
                console.print(Padding(line, (0, 0, 0, 4), expand=False))
        if tally.flagged > len(ranked):
            notes.insert(0, f"And {tally.flagged - len(ranked):,} more: see --top or --json.")
    if notes:
        console.print(Text("\n" + "\n".join(notes)), soft_wrap=True)


def _score(result: Scanned, kind: str) -> Text:
    score = result.scores[kind]
    found = any(finding.kind == kind for finding in result.findings)
    text = "unknown" if score is None else f"{score:.2f}"
    return Text(text.rjust(len(kind)), style="bold" if found else "dim")


def _evidence(result: Scanned) -> Iterator[Text]:
    # One of each signal says more than several of the first, and each kind comes before a second.
    signals = list({(f.kind, f.signal): f for f in reversed(result.findings)}.values())[::-1]
    kinds = {finding.kind: finding for finding in reversed(signals)}
    quotes: dict[tuple[str, str], Finding] = {}
    for finding in [*kinds.values(), *signals]:
        quotes.setdefault((finding.kind, finding.quote), finding)
    shown = list(quotes.values())[:_QUOTES]
    for finding in sorted(shown, key=lambda finding: finding.step or 0):
        agent = f" by {printable(finding.agent, 40)}" if finding.agent else ""
        label = f"step {finding.step}{agent}, {finding.kind} ({finding.signal}): "
        yield Text.assemble((label, "dim"), printable(finding.quote, 300))
    if len(result.findings) > len(shown):
        yield Text(f"and {len(result.findings) - len(shown):,} more", style="dim")
    if result.judgement and result.judgement.status == "failed":
        yield Text("The judgement failed.", style="yellow")
    elif result.judgement and all(finding.signal != "judge" for finding in result.findings):
        yield Text("The judge found nothing.", style="dim")
