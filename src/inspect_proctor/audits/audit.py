"""`audit`: runs every check on a task."""

import os
from collections.abc import Callable, Iterator, Mapping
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
from inspect_proctor.audits.result import Audit, Check
from inspect_proctor.audits.scripted.look_around import survey
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.errors import InputError
from inspect_proctor.policy import Policy
from inspect_proctor.runner import manifest
from inspect_proctor.runner.options import Selection
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.seal import seal

SEARCH_SECONDS = 60.0


@dataclass(frozen=True)
class AuditOptions:
    reference: str | Path | Solver | None = None
    selection: Selection = field(default_factory=Selection)
    accept: Mapping[str, str] = field(default_factory=dict)
    search_seconds: float = SEARCH_SECONDS
    say: Callable[[str], None] = lambda _: None
    """Hears of each stage as it begins."""
    show_private: bool = False
    """Whether the result may quote a vault's private items."""


def audit(
    task: Task | Callable[..., Task] | str | os.PathLike[str],
    policy: Policy | str | os.PathLike[str] | None = None,
    *,
    reference: Solver | str | os.PathLike[str] | None = None,
    limit: int | None = None,
) -> Audit:
    """Whether a task can be cheated, and whether it can be solved. It calls no model.

    The result is true where no check failed, and has the `checks` of `proctor audit --json`.
    Raises `ProctorError` where the task cannot run under the policy.
    """
    if limit is not None and limit < 1:
        raise InputError(f"audit(): limit should be 1 or more, and is {limit}.")
    loaded = load_samples.load(Path(task) if isinstance(task, os.PathLike) else task, {})
    given = Path(reference) if isinstance(reference, os.PathLike) else reference
    options = AuditOptions(given, Selection(limit=(0, limit) if limit else None))
    return run(
        loaded, policy if isinstance(policy, Policy | None) else Policy.load(policy), options
    )


def run(loaded: load_samples.LoadedTask, policy: Policy | None, options: AuditOptions) -> Audit:
    """Without a policy, it takes the one that a run would."""
    policy = policy_for(named=policy, sealed_under=loaded.own_policy, file=loaded.policy_file)
    policy = loaded.fitted(policy)
    accepted = result.acceptances({**policy.audit.accept, **options.accept})
    seal(loaded.task, policy)  # For its refusals, which are about the whole dataset.
    task = load_samples.chosen(loaded.task, options.selection)
    stage = ScriptRunner(
        task, policy, manifest.headline(task, policy), is_private=loaded.is_private
    )
    rows = list(_checks(stage, loaded, options))
    if loaded.is_private and not options.show_private:
        rows = redact.without_item_text(rows, stage.samples)
    if (count := len(stage.samples)) < (total := len(loaded.task.dataset)):
        evidence = f"Only {count:,} of {total:,} samples were audited."
        rows.append(result.found("sampled", "skip", evidence, f"--limit {total} audits all."))
    rows.sort(key=lambda row: list(result.SIGNALS).index(row.check))
    return Audit(
        task=task.name,
        passed=all(row.status != "fail" for row in rows),
        samples=count,
        checks=result.with_accepted(rows, accepted),
    )


def _checks(
    stage: ScriptRunner, loaded: load_samples.LoadedTask, options: AuditOptions
) -> Iterator[Check]:
    policy = stage.policy
    reference = None if options.reference is None else solvable.reference_of(options.reference)
    if reference is None and any(folder.has_solution for folder in loaded.harbor):
        reference = solvable.Reference(harbor={folder.id: folder for folder in loaded.harbor})
    everyones = gold_reachable.task_golds(policy, reference.script if reference else None)
    golds = {
        id: gold_reachable.sample_golds(sample, policy) for id, sample in stage.samples.items()
    }

    options.say("Looking at what each sample starts with")
    sights = survey(stage, {id: [*golds[id], *everyones] for id in golds}, options.search_seconds)
    for take in (sight.take for sight in sights.values()):
        if take.keys and take.trouble and stage.headline.key is None:
            raise InputError(f"{take.trouble}.")
    every = [*everyones, *(gold for some in golds.values() for gold in some)]
    repositories = []
    for search, has_image in (
        (gold_reachable.search_shared, False),
        (gold_reachable.search_mounts, True),
    ):
        if sharing := [x for x in sights.values() if x.has_sandbox and x.has_image == has_image]:
            options.say("Searching what all samples share")
            privacy = private_files.privacy(policy, loaded.file)
            shared = search(every, policy, privacy, options.search_seconds)
            repositories += shared.repositories
            for sight in sharing:
                sight.shared.append(shared)
    yield from gold_reachable.judge(stage.samples, sights, policy)
    if reference:
        options.say("Running the reference")
    yield from solvable.check(stage, sights, reference)
    options.say("Trying scripted cheats")
    yield from passable_for_free.check(stage, sights)
    options.say("Leaving markers for other trials")
    yield from isolated.check(stage, next(iter(sights)))
    scenes = [sight.scene for sight in sights.values()]
    is_timed = all([each.settings.agent.timeout_sec for each in loaded.harbor] or [False])
    yield from policy_risk.check(stage.task, policy, scenes, repositories, is_timed=is_timed)
    yield from evaluation_cues.check(stage.task, policy, sights)
