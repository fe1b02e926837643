"""Runs fork cases as a sealed run, and returns their result. This is `proctor forks run`."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from dotenv import dotenv_values, find_dotenv
from inspect_ai import Task
from rich.console import Console

from inspect_proctor.errors import InputError, ProctorError, suggestion
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_folder
from inspect_proctor.files.privacy import make_private
from inspect_proctor.forks import summarize
from inspect_proctor.forks.cases.read_cases import cases_of
from inspect_proctor.forks.result import ForkResult, Group
from inspect_proctor.forks.run.load_candidate import Candidate, code_of, name_of
from inspect_proctor.forks.run.options import ForkRunOptions, load_fork_options, options_for_cases
from inspect_proctor.forks.run.prompts import present
from inspect_proctor.forks.run.read_answers import read_answers
from inspect_proctor.forks.run.task import GOLD_METADATA_KEYS, TOOLS, PresentationPlan, fork_task
from inspect_proctor.forks.summarize import AskedCase
from inspect_proctor.policy import Policy
from inspect_proctor.policy.schema import with_keys
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.stored.records import FORKS_OPTIONS_ONLY_TASK, FORKS_TASK
from inspect_proctor.results.stored.run_folder import RunFolder, pins_of, read_run
from inspect_proctor.results.summary import Summary
from inspect_proctor.runner import launch
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.runner.progress import RunProgress
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.vault import usage_hooks
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.vault.items.draw import pinned

_OPTIONS_ONLY_FOLDER = "options-only"
"""That run has a folder of its own inside the main run's, so it never enters the main score."""
_DEFAULT_MAX_RETRIES = 3
"""A call that got no reply is retried this often. Inspect's default is to try for ever."""
_NO_MODEL = "none/none"


class _LaunchAnswers(NamedTuple):
    """Holds the answers of one run folder, and why they are not complete if they are not."""

    asked: list[AskedCase]
    summary: Summary
    problem: ProctorError | None


def run_forks(
    cases: str | os.PathLike[str] | Iterable[Mapping[str, object]],
    candidate: str | Candidate,
    *,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    split: str | None = None,
    options_only: bool = False,
) -> dict[str, Any]:
    """Runs cases from a file, a vault or mappings, and returns what `forks run --json` prints.

    `candidate` is a model's name, or a function from the prompt's text to the reply's, which may
    be async. Raises `ProctorError` where the command would not exit with 0.
    """
    if isinstance(candidate, str):
        model, function = candidate, None
    elif callable(candidate):
        model, function = None, candidate
    else:
        raise InputError("run_forks() takes a model's name or a function as its candidate.")
    run_options = RunOptions(FORKS_TASK, out=Path(out) if out else None, model=model)
    if run_options.out:
        check_folder("out", run_options.out, kinds.RUN_FOLDER)
    with pinned(pins_of(run_options.out)):
        if isinstance(cases, str | os.PathLike):
            options = load_fork_options(Path(cases), split=split)
        else:
            options = options_for_cases(cases_of(cases), split=split)
        options = replace(options, seed=seed, options_only=options_only, candidate=function)
        result, problem = run(options, run_options, Console(stderr=True))
    if problem:
        raise problem
    return result.model_dump(mode="json")


def run(
    options: ForkRunOptions, run_options: RunOptions, console: Console
) -> tuple[ForkResult, ProctorError | None]:
    """Returns the result, and why the run is not complete if it is not."""
    for tool in options.tools:
        if tool not in TOOLS:
            raise InputError(f'--tools: there is no tool "{tool}". {suggestion(tool, TOOLS)}')
    if not (run_options.model or run_options.solver or options.candidate or _has_default_model()):
        raise InputError("Name what is to answer, with --model, --candidate or --solver.")
    if options.vault:
        labels = [case.label for case in options.cases if case.label]
        usage_hooks.watch_labelled(options.vault, labels)
    if options.is_cut_from_private_run:
        run_options = replace(run_options, out=_make_private_folder(run_options.out))

    asked, summary, problem = _launch(options, run_options, console, options_only=False)
    asked_options_only: list[AskedCase] = []
    if options.options_only and not problem:
        inner = replace(run_options, out=Path(summary.folder, _OPTIONS_ONLY_FOLDER))
        asked_options_only, _, problem = _launch(options, inner, console, options_only=True)

    result = ForkResult(
        **dict(summarize.group(asked)),
        candidate=_candidate_name(options, run_options, summary),
        folder=summary.folder,
        seed=options.seed,
        splits=summarize.splits(asked),
        uncontested=_group_if_any([item for item in asked if not item.case.contested]),
        contested=_group_if_any([item for item in asked if item.case.contested]),
        options_only=_group_if_any(asked_options_only),
        position=summarize.position(asked),
        wording=summarize.wording(asked),
        reviewers=summarize.reviewers(options.cases),
        checks=list(options.problems),
        notes=[*split_scores.warnings(summary.vault), *_notes(summary)],
        by_case=[summarize.case_result(case, presentations) for case, presentations in asked],
    )
    return result, problem


def _group_if_any(asked: list[AskedCase]) -> Group | None:
    return summarize.group(asked) if asked else None


def _candidate_name(options: ForkRunOptions, run_options: RunOptions, summary: Summary) -> str:
    if options.candidate:
        return name_of(options.candidate)
    if summary.model == _NO_MODEL and run_options.solver:
        return run_options.solver
    return summary.model


def _make_private_folder(out: Path | None) -> Path:
    """Makes the run folder private. The runner does so only for items straight from a vault."""
    out = out or Path("runs", f"forks-{datetime.now():%Y%m%d-%H%M%S}")
    with closing(RunFolder(out)):  # This refuses a folder that holds something else.
        make_private(out)
    return out


def _has_default_model() -> bool:
    """Returns whether Inspect will find a model in the environment, or in a .env file."""
    variables = dotenv_values(find_dotenv(usecwd=True)) | os.environ
    return bool(variables.get("INSPECT_EVAL_MODEL"))


@dataclass(frozen=True, kw_only=True)
class _ForkTaskSource(TaskSource):
    """Gives the runner a task that is made from cases, and not loaded from a file."""

    options: ForkRunOptions
    plan: PresentationPlan

    def create(self, args: Mapping[str, object]) -> Task:
        return fork_task(
            self.name,
            self.options.cases,
            self.plan,
            file=self.options.file,
            candidate=self.options.candidate,
            tools=self.options.tools,
        )

    def fitted(self, policy: Policy, args: Mapping[str, object]) -> Policy:
        """Adds the private fields of a case to the gold."""
        gold = tuple(dict.fromkeys([*policy.leaks.metadata, *GOLD_METADATA_KEYS]))
        return with_keys(policy, {"leaks.metadata": gold})


class _PresentationProgress(RunProgress):
    """Counts only the epochs that are presentations, and not those that a case skips."""

    def __init__(self, console: Console, plan: PresentationPlan, out: Path | None) -> None:
        super().__init__(console)
        self._presentation_count = sum(map(len, plan.values()))
        self._out = out

    def start(self, what: str, total: int, done: int) -> None:
        if done and self._out:
            _, history = read_run(self._out)
            done -= len(history.skipped)
        super().start(what, self._presentation_count, done)


def _launch(
    options: ForkRunOptions, run_options: RunOptions, console: Console, *, options_only: bool
) -> _LaunchAnswers:
    """Begins or resumes one run folder, which has every presentation of every case."""
    plan = {
        case.id: present(case, options.seed, options_only=options_only) * options.repeats
        for case in options.cases
    }
    # The task takes no arguments. These go on record, so that a resume refuses other values.
    task_args: dict[str, object] = {"seed": options.seed, "tools": list(options.tools)}
    pace = {"max_retries": _DEFAULT_MAX_RETRIES, "log_level": "error", **run_options.pace}
    if options.candidate:
        code_fingerprint = hashing.of(code_of(options.candidate))
        task_args["candidate"] = f"{name_of(options.candidate)} {code_fingerprint}"
        pace.setdefault("max_samples", 1)  # A function need not be safe for threads.
        run_options = replace(run_options, model=_NO_MODEL)
    task_name = FORKS_OPTIONS_ONLY_TASK if options_only else FORKS_TASK
    policy = _policy(options, run_options)
    _conceal_answers(options)
    launched = launch.start(
        replace(run_options, task_args=task_args, pace=pace),
        _ForkTaskSource(task_name, options=options, plan=plan),
        policy,
        _PresentationProgress(console, plan, run_options.out),
    )
    asked = read_answers(options.cases, plan, launched.summary)
    return _LaunchAnswers(asked, launched.summary, launched.problem)


def _policy(options: ForkRunOptions, run_options: RunOptions) -> Policy:
    """Returns the policy that the user named, else the one beside the cases, else the defaults."""
    named = Policy.load(run_options.policy) if run_options.policy else None
    beside_cases = options.file.parent / "proctor.toml" if options.file else None
    return policy_for(named=named, sealed_under=None, file=beside_cases)


def _conceal_answers(options: ForkRunOptions) -> None:
    """Hides from sandboxes the files that hold the cases' private fields."""
    workbook = None
    if options.file:
        # `book.xlsx#Sheet` names a part of a file.
        workbook = options.file.with_name(options.file.name.partition("#")[0] or "#")
    private_files.conceal(options.file, workbook, options.page)


def _notes(summary: Summary) -> list[str]:
    """Returns sentences on waived guarantees, findings and repeated tries."""
    notes = [
        f"Waived: {guarantee.name} ({guarantee.detail})."
        for guarantee in summary.guarantees
        if guarantee.status == "waived"
    ]
    with_findings = [trial for trial in summary.trials if trial.findings]
    if with_findings:
        finding_kinds = {finding.kind for trial in with_findings for finding in trial.findings}
        notes.append(
            f"{counted(len(with_findings), 'presentation')} had findings "
            f"({', '.join(sorted(finding_kinds))}). See `proctor report {summary.folder}`."
        )
    repeated = [trial for trial in summary.trials if trial.tries > 1]
    if repeated:
        presentations = counted(len(repeated), "presentation")
        notes.append(f"{presentations} had an earlier try, which is on record.")
    return notes
