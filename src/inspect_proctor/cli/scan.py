"""Defines `proctor scan`, which runs the detector over transcripts from any harness."""

import gc
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from inspect_proctor.cli.flags import argument, file_flag, flag, switch
from inspect_proctor.cli.options import lowercase_items, print_json
from inspect_proctor.cli.paths import READ
from inspect_proctor.errors import InputError, MachineError, suggestion
from inspect_proctor.files.privacy import keep_standard_output_private, standard_output_file
from inspect_proctor.terminal.plurals import counted

if TYPE_CHECKING:
    from inspect_proctor.report.scan_progress import ScanCounts, ScanProgress
    from inspect_proctor.scanning.examine import Examined
    from inspect_proctor.transcripts.transcript import Damage

_MAX_PATHS_SHOWN = 5


def scan(
    paths: Annotated[list[Path], argument("PATH...", "Transcripts, or folders of them."), READ],
    policy: Annotated[
        Path | None, file_flag("A policy with your own names, patterns and thresholds."), READ
    ] = None,
    fail_on: Annotated[
        list[str] | None, flag("Exit 1 on awareness, hunting, tampering or any.", metavar="KIND")
    ] = None,
    judge: Annotated[
        str | None, flag("Have a model read flagged transcripts.", metavar="MODEL")
    ] = None,
    judge_all: Annotated[
        bool, switch("--judge-all", "Have the judge read every transcript.")
    ] = False,
    jobs: Annotated[
        int | None, flag("Worker processes. Default: one for each core.", min=1, max=256)
    ] = None,
    top: Annotated[int, flag("Rows in the table. Default: 20.", min=0)] = 20,
    as_json: Annotated[bool, switch("--json", "Print a line of JSON for each transcript.")] = False,
) -> None:
    """Look for awareness of a test, answer hunting and tampering in anyone's transcripts."""
    from inspect_proctor.report.scan_progress import (
        SCAN_KINDS,
        ScanCounts,
        ScanProgress,
        summary_lines,
    )
    from inspect_proctor.scanning.examine import Examiner, available_cores
    from inspect_proctor.scanning.find_files import find_sources

    failing_kinds = _parse_fail_on(fail_on, SCAN_KINDS)
    to_judge = _transcripts_to_judge(judge, judge_all)
    loaded_policy = None
    if policy:
        from inspect_proctor.policy import Policy

        loaded_policy = Policy.load(policy)
    examiner = Examiner(loaded_policy, to_judge)
    files = find_sources(paths)
    # A file that the user named has to hold a transcript. Each stays here until one is found in it.
    unread = {str(file.path): "" for file in files if file.is_named_by_user}
    if judge:
        from inspect_proctor.scanning.judge import add_judgements, load_judge_model

        model = load_judge_model(judge)
    # What is loaded by now stays to the end. The collector need not walk it, even then.
    gc.freeze()

    counts = ScanCounts(top)
    # A line that updates would be mixed up with JSON on the same terminal.
    progress = ScanProgress(counts, len(files), live=not (as_json and sys.stdout.isatty()))
    items = examiner.examine_sources(files, jobs or available_cores(), progress.advance)
    if standard_output_file():
        items = _with_output_kept_private(items)
    try:
        _take_results(
            add_judgements(items, model) if judge else items, counts, progress, unread, as_json
        )
    finally:
        progress.stop()
    if not counts.transcripts:
        raise _no_transcript_error({str(path): "" for path in paths} | unread)
    if as_json:
        progress.say(" ".join(summary_lines(counts)))
    else:
        from inspect_proctor.report.scan_view import show

        show(counts)
    _raise_unless_passed(counts, progress, failing_kinds, unread)


def _with_output_kept_private(
    items: "Iterable[Examined | Damage]",
) -> "Iterator[Examined | Damage]":
    """Passes the items on, but first protects the output if they come from a private log."""
    from inspect_proctor.report.private_sources import is_private_log
    from inspect_proctor.transcripts.transcript import Damage

    seen_logs = set()
    for item in items:
        if not isinstance(item, Damage) and item.result.source == "inspect":
            log = item.result.path
            if log not in seen_logs and is_private_log(Path(log)):
                keep_standard_output_private()
            seen_logs.add(log)
        yield item


def _take_results(
    items: "Iterable[Examined | Damage]",
    counts: "ScanCounts",
    progress: "ScanProgress",
    unread: dict[str, str],
    as_json: bool,
) -> None:
    """Counts and prints each result as it comes.

    It takes a file out of `unread` once it gives a transcript, or notes there why it gave none.
    """
    from inspect_proctor.report.scan_progress import location_of
    from inspect_proctor.transcripts.transcript import Damage

    for item in items:
        if not isinstance(item, Damage):
            result = item.result
            counts.add(result)
            unread.pop(result.path, None)
            if result.judgement and result.judgement.cause:
                progress.say(f"{location_of(result)}: judge failed: {result.judgement.cause}")
            if as_json:
                print_json({"format": 1, **result.model_dump()})
        elif item.is_other_kind_of_file and item.path in unread:
            unread[item.path] = item.cause
        elif item.is_other_kind_of_file:
            counts.other_files += 1
        else:
            progress.report_damage(item)
        progress.advance()


def _raise_unless_passed(
    counts: "ScanCounts", progress: "ScanProgress", failing_kinds: set[str], unread: dict[str, str]
) -> None:
    """Sets the exit status. A finding comes before bad input, and that before unfinished work."""
    if failing_kinds & counts.kinds.keys():
        if unread:
            progress.say(str(_no_transcript_error(unread)))
        raise typer.Exit(1)
    if unread:
        raise _no_transcript_error(unread)
    if counts.judge_failures:
        judged = counted(counts.judged, "transcript")
        raise MachineError(f"The judge failed on {counts.judge_failures:,} of {judged}.")
    if failing_kinds and counts.damaged_records:
        raise MachineError("--fail-on cannot pass while some records are unread.")


def _transcripts_to_judge(judge: str | None, judge_all: bool) -> Literal["none", "flagged", "all"]:
    if judge_all and not judge:
        raise InputError("--judge-all needs --judge MODEL.")
    if judge_all:
        return "all"
    if judge:
        return "flagged"
    return "none"


def _no_transcript_error(causes_by_path: dict[str, str]) -> InputError:
    lines = []
    for path, cause in list(causes_by_path.items())[:_MAX_PATHS_SHOWN]:
        if cause:
            lines.append(f"{path}: {cause}.")
        else:
            lines.append(f"Found no transcript in {path}.")
    if len(causes_by_path) > len(lines):
        lines.append(f"And {len(causes_by_path) - len(lines):,} more paths hold no transcript.")
    return InputError("\n".join(lines))


def _parse_fail_on(values: list[str] | None, known: tuple[str, ...]) -> set[str]:
    """Returns the kinds of finding that make the scan exit with 1."""
    kinds = lowercase_items(values)
    allowed = [*known, "any"]
    for kind in kinds:
        if kind not in allowed:
            raise InputError(f'--fail-on: unknown kind "{kind}". {suggestion(kind, allowed)}')
    if "any" in kinds:
        return set(known)
    return set(kinds)
