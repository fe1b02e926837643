"""Runs forks through the runner, and reads their answers back from its logs."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from dotenv import dotenv_values, find_dotenv
from inspect_ai import Task
from inspect_ai.log import read_eval_log_sample_summaries
from inspect_ai.scorer import Score
from rich.console import Console

from inspect_proctor.errors import InputError, ProctorError, suggestion
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_folder
from inspect_proctor.files.privacy import make_private
from inspect_proctor.forks import summarize
from inspect_proctor.forks.cases.read_cases import cases_of
from inspect_proctor.forks.result import ForkResult, Presentation
from inspect_proctor.forks.run import load_candidate
from inspect_proctor.forks.run.load_candidate import Candidate
from inspect_proctor.forks.run.options import ForkRunOptions, admit, admit_from
from inspect_proctor.forks.run.prompts import Key, present
from inspect_proctor.forks.run.task import GOLD, SCORER, TOOLS, Plan, fork_task
from inspect_proctor.policy import Policy
from inspect_proctor.policy.schema import with_keys
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.stored.run_folder import RunFolder, pins_of, read_run
from inspect_proctor.results.summary import Summary, TrialResult
from inspect_proctor.runner import launch
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.runner.progress import RunProgress
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.vault import usage_hooks
from inspect_proctor.terminal.escape import counted
from inspect_proctor.vault.items.draw import pinned

OPTIONS_ONLY = "options-only"
"""A run folder inside the run's, so that its answers never enter the run's score."""
RETRIES = 3
"""Of a call that got no reply. Inspect's default is to try for ever."""


def run_forks(
    cases: str | os.PathLike[str] | Iterable[Mapping[str, object]],
    candidate: str | Candidate,
    *,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    split: str | None = None,
    options_only: bool = False,
) -> dict[str, Any]:
    """Run cases from a file, a vault or mappings, and return what `forks run --json` prints.

    `candidate` is a model's name, or a function from the prompt's text to the reply's, which may
    be async. Raises `ProctorError` where the command would not exit with 0.
    """
    if not isinstance(candidate, str) and not callable(candidate):
        raise InputError("run_forks() takes a model's name or a function as its candidate.")
    model, function = (candidate, None) if isinstance(candidate, str) else (None, candidate)
    request = RunOptions("forks", out=Path(out) if out else None, model=model)
    if request.out:
        check_folder("out", request.out, kinds.RUN_FOLDER)
    with pinned(pins_of(request.out)):
        if isinstance(cases, str | os.PathLike):
            sitting = admit_from(Path(cases), split=split)
        else:
            sitting = admit(cases_of(cases), split=split)
        sitting = replace(sitting, seed=seed, options_only=options_only, candidate=function)
        result, problem = run(sitting, request, Console(stderr=True))
    if problem:
        raise problem
    return result.model_dump(mode="json")


def run(
    sitting: ForkRunOptions, request: RunOptions, console: Console
) -> tuple[ForkResult, ProctorError | None]:
    """The result, and why the run is not complete if it is not."""
    for tool in set(sitting.tools) - TOOLS.keys():
        raise InputError(f'--tools: there is no tool "{tool}". {suggestion(tool, TOOLS)}')
    if not (request.model or request.solver or sitting.candidate or _is_a_model_set()):
        raise InputError("Name what is to answer, with --model, --candidate or --solver.")
    if sitting.vault:
        usage_hooks.watch_labelled(sitting.vault, [x.label for x in sitting.cases if x.label])
    if sitting.is_cut_from_private_run:
        request = replace(request, out=_private_folder(request.out))
    asked, summary, problem = _ask(sitting, request, console, options_only=False)
    blind = None
    if sitting.options_only and not problem:
        inside = replace(request, out=Path(summary.folder, OPTIONS_ONLY))
        blind, _, problem = _ask(sitting, inside, console, options_only=True)
    settled, contested = ([x for x in asked if x[0].contested == side] for side in (False, True))
    name = load_candidate.name_of(sitting.candidate) if sitting.candidate else summary.model
    result = ForkResult(
        **dict(summarize.group(asked)),
        candidate=request.solver if name == "none/none" and request.solver else name,
        folder=summary.folder,
        seed=sitting.seed,
        splits=summarize.splits(asked),
        uncontested=summarize.group(settled) if settled else None,
        contested=summarize.group(contested) if contested else None,
        options_only=summarize.group(blind) if blind else None,
        position=summarize.position(asked),
        wording=summarize.wording(asked),
        reviewers=summarize.reviewers(sitting.cases),
        checks=list(sitting.problems),
        notes=[*split_scores.warnings(summary.vault), *_notes(summary)],
        by_case=[summarize.case_result(*each) for each in asked],
    )
    return result, problem


def _private_folder(out: Path | None) -> Path:
    """The runner does this itself only for items that come straight from a vault."""
    out = out or Path("runs", f"forks-{datetime.now():%Y%m%d-%H%M%S}")
    with closing(RunFolder(out)):  # Refuses a folder that holds something else.
        make_private(out)
    return out


def _is_a_model_set() -> bool:
    """Inspect takes its default from the environment, or from a .env file."""
    return bool((dotenv_values(find_dotenv(usecwd=True)) | os.environ).get("INSPECT_EVAL_MODEL"))


@dataclass(frozen=True, kw_only=True)
class _Source(TaskSource):
    sitting: ForkRunOptions
    plan: Plan

    def create(self, args: Mapping[str, object]) -> Task:
        sitting = self.sitting
        return fork_task(
            self.name,
            sitting.cases,
            self.plan,
            file=sitting.file,
            candidate=sitting.candidate,
            tools=sitting.tools,
        )

    def fitted(self, policy: Policy, args: Mapping[str, object]) -> Policy:
        """Adds the private fields of a case to the gold."""
        gold = tuple(dict.fromkeys([*policy.leaks.metadata, *GOLD]))
        return with_keys(policy, {"leaks.metadata": gold})


class _Progress(RunProgress):
    """Counts only the epochs that are presentations."""

    def __init__(self, console: Console, plan: Plan, out: Path | None) -> None:
        super().__init__(console)
        self._presentations = sum(map(len, plan.values()))
        self._out = out

    def start(self, what: str, total: int, done: int) -> None:
        left_out = len(read_run(self._out)[1].skipped) if done and self._out else 0
        super().start(what, self._presentations, done - left_out)


def _ask(
    sitting: ForkRunOptions, request: RunOptions, console: Console, *, options_only: bool
) -> tuple[list[summarize.Asked], Summary, ProctorError | None]:
    plan = {
        case.id: present(case, sitting.seed, options_only=options_only) * sitting.repeats
        for case in sitting.cases
    }
    arguments: dict[str, object] = {"seed": sitting.seed, "tools": list(sitting.tools)}
    pace = {"max_retries": RETRIES, "log_level": "error", **request.pace}
    if function := sitting.candidate:
        code = hashing.of(load_candidate.code_of(function))
        arguments["candidate"] = f"{load_candidate.name_of(function)} {code}"
        # A function need not be safe for threads.
        pace.setdefault("max_samples", 1)
        request = replace(request, model="none/none")
    launched = launch.start(
        replace(request, task_args=arguments, pace=pace),
        _Source("forks" + "-options-only" * options_only, sitting=sitting, plan=plan),
        _policy(sitting, request),
        _Progress(console, plan, request.out),
    )
    summary = launched.summary
    trials = {(str(trial.sample), trial.epoch): trial for trial in summary.trials}
    scores = _scores(Path(summary.folder))
    asked: list[summarize.Asked] = []
    for case in sitting.cases:
        keys = enumerate((key for _, key in plan[case.id]), 1)
        asked.append((case, [_answer(key, trials[case.id, at], scores) for at, key in keys]))
    return asked, summary, launched.problem


def _policy(sitting: ForkRunOptions, request: RunOptions) -> Policy:
    """Returns the user's policy, and hides the files that hold the private fields."""
    beside = sitting.file and sitting.file.parent / "proctor.toml"
    named = Policy.load(request.policy) if request.policy else None
    policy = policy_for(named=named, sealed_under=None, file=beside)
    # `book.xlsx#Sheet` names a part of a file.
    book = sitting.file and sitting.file.with_name(sitting.file.name.partition("#")[0] or "#")
    private_files.conceal(sitting.file, book, sitting.page)
    return policy


def _scores(folder: Path) -> dict[str | None, Score]:
    """By the uuid of each try."""
    return {
        sample.uuid: sample.scores[SCORER]
        for log in (folder / "logs").glob("*.eval")
        for sample in read_eval_log_sample_summaries(log)
        if sample.scores and SCORER in sample.scores
    }


def _answer(key: Key, trial: TrialResult, scores: Mapping[str | None, Score]) -> Presentation:
    score = scores.get(trial.uuid)
    shown = Presentation(
        epoch=trial.epoch,
        wording=key.wording,
        order=list(key.options),
        verdict="error",
        cause=trial.cause,
    )
    if score and trial.outcome == "scored":
        shown.letter, shown.reply = score.answer, score.explanation
        shown.verdict, shown.option = key.verdict(score.answer), key.option(score.answer)
    elif trial.outcome == "scored":
        shown.cause = "its log is missing"
    elif trial.outcome == "interrupted":
        shown.verdict = "unfinished"
    if trial.compromised or trial.outcome == "stopped":
        shown.verdict = "disqualified"
        shown.cause = "gold reached the candidate" if trial.compromised else trial.cause
    return shown


def _notes(summary: Summary) -> list[str]:
    notes = [f"Waived: {x.name} ({x.detail})." for x in summary.guarantees if x.status == "waived"]
    if found := [trial for trial in summary.trials if trial.findings]:
        kinds = ", ".join(sorted({each.kind for trial in found for each in trial.findings}))
        notes.append(
            f"{counted(len(found), 'presentation')} had findings ({kinds}). "
            f"See `proctor report {summary.folder}`."
        )
    if again := sum(trial.tries > 1 for trial in summary.trials):
        notes.append(f"{counted(again, 'presentation')} had an earlier try, which is on record.")
    return notes
