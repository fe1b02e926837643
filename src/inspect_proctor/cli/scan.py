"""`proctor scan`"""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.options import print_json, words
from inspect_proctor.cli.paths import READ
from inspect_proctor.errors import InputError, MachineError, suggestion

_MOST_PATHS_SHOWN = 5


def scan(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Transcripts, or folders of them."), READ
    ],
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your names, patterns and thresholds."), READ
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Exit 1 on awareness, hunting, tampering or any."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Have a model read flagged transcripts.")
    ] = None,
    judge_all: Annotated[bool, typer.Option("--judge-all", help="Have it read them all.")] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Default: one for each core.")
    ] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Rows in the table.")] = 20,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each transcript.")
    ] = False,
) -> None:
    """Look for awareness of a test, answer hunting and tampering in anyone's transcripts."""
    from inspect_proctor.report.scan_progress import KINDS, Progress, Tally, place, summary
    from inspect_proctor.scanning.examine import Examiner, cores
    from inspect_proctor.scanning.find_files import sources
    from inspect_proctor.transcripts.transcript import Damage

    failing = _kinds(fail_on, KINDS)
    if judge_all and not judge:
        raise InputError("--judge-all needs --judge MODEL.")
    rules = None
    if policy:
        from inspect_proctor.policy import Policy

        rules = Policy.load(policy)
    examiner = Examiner(rules, "all" if judge_all else "flagged" if judge else "none")
    files = sources(paths)
    unread = {str(file.path): "" for file in files if file.named}
    if judge:
        from inspect_proctor.scanning.judge import judge_model, judged

        model = judge_model(judge)
    # What is loaded by now stays to the end. The collector need not walk it, even then.
    gc.freeze()
    tally = Tally(top)
    live = not (as_json and sys.stdout.isatty())
    progress = Progress(tally, len(files), live=live)
    items = examiner.over(files, jobs or cores(), progress.advance)
    try:
        for item in judged(items, model) if judge else items:
            if not isinstance(item, Damage):
                result = item.result
                tally.add(result)
                unread.pop(result.path, None)
                if result.judgement and result.judgement.cause:
                    progress.say(f"{place(result)}: judge failed: {result.judgement.cause}")
                if as_json:
                    print_json({"format": 1, **result.model_dump()})
            elif item.foreign and item.path in unread:
                unread[item.path] = item.cause
            elif item.foreign:
                tally.other_files += 1
            else:
                progress.note(item)
            progress.advance()
    finally:
        progress.stop()
    if not tally.transcripts:
        raise _none_in({str(path): "" for path in paths} | unread)
    if as_json:
        progress.say(" ".join(summary(tally)))
    else:
        from inspect_proctor.report.scan_view import show

        show(tally)
    if failing & tally.kinds.keys():
        if unread:
            progress.say(str(_none_in(unread)))
        raise typer.Exit(1)
    if unread:
        raise _none_in(unread)
    if tally.failed_judgements:
        raise MachineError("Not every judgement could be had.")
    if failing and tally.damaged:
        raise MachineError("--fail-on cannot pass while some records are unread.")


def _none_in(causes: dict[str, str]) -> InputError:
    lines = [
        f"{path}: {cause}." if cause else f"Found no transcript in {path}."
        for path, cause in list(causes.items())[:_MOST_PATHS_SHOWN]
    ]
    if len(causes) > len(lines):
        lines.append(f"And {len(causes) - len(lines):,} more paths hold no transcript.")
    return InputError("\n".join(lines))


def _kinds(given: list[str] | None, known: tuple[str, ...]) -> set[str]:
    kinds = {word.lower() for text in given or () for word in words(text) or [text]}
    for kind in kinds - {*known, "any"}:
        raise InputError(f'--fail-on: unknown kind "{kind}". {suggestion(kind, [*known, "any"])}')
    return set(known) if "any" in kinds else kinds
