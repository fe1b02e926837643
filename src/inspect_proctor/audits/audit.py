"""Runs an audit: it surveys what each sample starts with, and then runs every check in order."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspect_ai import Task
from inspect_ai.solver import Solver

from inspect_proctor.audits import load_samples, redact, result
from inspect_proctor.audits.checks import (
    evaluation_cues,
    gold_reachable,
    isolated,
    passable_for_free,
    policy_risk,
    solvable,
)
from inspect_proctor.audits.load_samples import LoadedTask
from inspect_proctor.audits.result import Audit, Check
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import SampleSurvey, survey_samples
from inspect_proctor.audits.search.gold_patterns import Gold
from inspect_proctor.errors import InputError
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.runner import manifest
from inspect_proctor.runner.options import Selection
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.seal import seal

DEFAULT_SEARCH_SECONDS = 60.0


@dataclass(frozen=True)
class AuditOptions:
    """Holds the flags of `proctor audit`."""

    reference: str | Path | Solver | None = None
    selection: Selection = field(default_factory=Selection)
    accept: Mapping[str, str] = field(default_factory=dict)
    search_seconds: float = DEFAULT_SEARCH_SECONDS
    on_progress: Callable[[str], None] = lambda _: None
    """This is called with the name of each step as it begins."""
    show_private: bool = False
    """If this is true, the result may quote a vault's private items."""


def audit(
    task: Task | Callable[..., Task] | str | os.PathLike[str],
    policy: Policy | str | os.PathLike[str] | None = None,
    *,
    reference: Solver | str | os.PathLike[str] | None = None,
    limit: int | None = None,
) -> Audit:
    """Checks whether a task can be cheated, and whether it can be solved. It calls no model.

    The result is true where no check failed, and has the `checks` of `proctor audit --json`.
    Raises `ProctorError` where the task cannot run under the policy.
    """
    if limit is not None and limit < 1:
        raise InputError(f"audit(): limit should be 1 or more, and is {limit}.")
    if isinstance(task, os.PathLike):
        task = Path(task)
    if isinstance(reference, os.PathLike):
        reference = Path(reference)
    loaded = load_samples.load(task, {})
    if not isinstance(policy, Policy | None):
        policy = Policy.load(policy)
    selection = Selection(limit=(0, limit) if limit else None)
    return run(loaded, policy, AuditOptions(reference, selection))


def run(loaded: LoadedTask, policy: Policy | None, options: AuditOptions) -> Audit:
    """Audits a loaded task. Without a policy, it takes the one that a run would."""
    policy = policy_for(named=policy, sealed_under=loaded.own_policy, file=loaded.policy_file)
    policy = loaded.fitted(policy)
    accepted = result.accepted_warnings({**policy.audit.accept, **options.accept})
    seal(loaded.task, policy)  # This refuses what a run would, judged on the whole dataset.
    task = load_samples.with_chosen_samples(loaded.task, options.selection)
    runner = ScriptRunner(
        task, policy, manifest.headline(task, policy), is_private=loaded.is_private
    )

    rows = list(_run_checks(runner, loaded, options))
    if loaded.is_private and not options.show_private:
        rows = redact.without_item_text(rows, runner.samples)
    audited = len(runner.samples)
    total = len(loaded.task.dataset)
    if audited < total:
        evidence = f"Only {audited:,} of {total:,} samples were audited."
        rows.append(result.found("sampled", "skip", evidence, f"--limit {total} audits all."))
    rows.sort(key=lambda row: list(result.SIGNALS).index(row.check))
    return Audit(
        task=task.name,
        passed=all(row.status != "fail" for row in rows),
        samples=audited,
        checks=result.with_accepted(rows, accepted),
    )


def _run_checks(runner: ScriptRunner, loaded: LoadedTask, options: AuditOptions) -> Iterator[Check]:
    policy = runner.policy
    reference = _reference(loaded, options)
    task_golds = gold_reachable.task_golds(policy, reference.script if reference else None)
    all_golds = list(task_golds)
    golds_by_sample = {}
    for id, sample in runner.samples.items():
        sample_golds = gold_reachable.sample_golds(sample, policy)
        all_golds += sample_golds
        golds_by_sample[id] = sample_golds + task_golds

    options.on_progress("Looking at what each sample starts with")
    surveys = survey_samples(runner, golds_by_sample, options.search_seconds)
    if runner.headline.key is None:
        _refuse_ambiguous_scores(surveys)
    repositories = _search_shared_files(surveys, all_golds, policy, loaded, options)
    yield from gold_reachable.check(runner.samples, surveys, policy)

    if reference:
        options.on_progress("Running the reference")
    yield from solvable.check(runner, surveys, reference)

    options.on_progress("Trying scripted cheats")
    yield from passable_for_free.check(runner, surveys)

    options.on_progress("Leaving markers for other trials")
    yield from isolated.check(runner, next(iter(surveys)))

    requests = [survey.request for survey in surveys.values()]
    timeouts = [folder.settings.agent.timeout_sec for folder in loaded.harbor]
    is_timed = bool(timeouts) and all(timeouts)
    yield from policy_risk.check(runner.task, policy, requests, repositories, is_timed=is_timed)
    yield from evaluation_cues.check(runner.task, policy, surveys)


def _reference(loaded: LoadedTask, options: AuditOptions) -> solvable.Reference | None:
    """Returns the reference that the user named, else a Harbor task's own solutions, else None."""
    if options.reference is not None:
        return solvable.reference_of(options.reference)
    if any(folder.has_solution for folder in loaded.harbor):
        return solvable.Reference(harbor={folder.id: folder for folder in loaded.harbor})
    return None


def _refuse_ambiguous_scores(surveys: Mapping[SampleId, SampleSurvey]) -> None:
    """Raises `InputError` if the scorer gives a dict, and no single score follows from it."""
    for survey in surveys.values():
        if survey.result.score_keys and survey.result.error:
            raise InputError(f"{survey.result.error}.")


def _search_shared_files(
    surveys: Mapping[SampleId, SampleSurvey],
    golds: Sequence[Gold],
    policy: Policy,
    loaded: LoadedTask,
    options: AuditOptions,
) -> list[str]:
    """Searches the host's files that samples share, once, and adds that search to their surveys.

    Returns the git repositories among those files.
    """
    sandboxed = [survey for survey in surveys.values() if survey.has_sandbox]
    on_host = [survey for survey in sandboxed if not survey.has_image]
    in_image = [survey for survey in sandboxed if survey.has_image]
    repositories = []
    for group, search_for in (
        (on_host, gold_reachable.search_host),
        (in_image, gold_reachable.search_mounts),
    ):
        if not group:
            continue
        options.on_progress("Searching what all samples share")
        hidden = private_files.hidden_paths_for(policy, loaded.file)
        search = search_for(golds, policy, hidden, options.search_seconds)
        repositories += search.repositories
        for survey in group:
            survey.shared_searches.append(search)
    return repositories
