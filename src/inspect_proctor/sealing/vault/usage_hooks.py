"""Follows a vault's items through any evaluation, sealed or not, with Inspect's hooks.

The hooks have the items recorded as seen before the model gets them, make the log private, and look
for canaries that the model knew already.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.hooks import (
    BeforeModelGenerate,
    Hooks,
    SampleAttemptStart,
    SampleEnd,
    SampleScoring,
    TaskEnd,
    TaskStart,
    hooks,
)
from inspect_ai.log import EvalSample, EvalSpec, transcript
from inspect_ai.solver import TaskState
from inspect_ai.util import LimitExceededError

from inspect_proctor import inspect_compat
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import LABEL_KEY, RECIPE_KEY, VAULT_FILE, VaultLabel
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.active_run import current_recorder, current_run, dry_run
from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.sealing.vault import drawn_items, private_logs
from inspect_proctor.sealing.vault.recalled_canaries import find_recalled_canaries
from inspect_proctor.sealing.vault.usage_record import UsageTracker
from inspect_proctor.vault.generators.make_items import file_of
from inspect_proctor.vault.items.recognize import Content, DrawnItem, Match
from inspect_proctor.vault.storage.usage_log import earlier_use
from inspect_proctor.vault.storage.vault_file import Vault

key_files: set[Path] = set()
"""Holds the key files of the vaults that have been opened. A cluster's driver needs them."""
# Inspect makes the hooks object and calls it for all samples at once, so it cannot be handed these.
tell_driver: ContextVar[Callable[[list[VaultLabel]], None] | None] = ContextVar(
    "tell", default=None
)
"""On a cluster's worker, this takes the items that a prompt holds besides its sample's."""
_current_match: ContextVar[Match | None] = ContextVar("match", default=None)


def watch(vault: Vault, items: list[DrawnItem]) -> None:
    """Hides the vault and its key from agents, and has the use of these items recorded."""
    private_files.conceal(vault.folder, vault.key.file)
    if vault.key.file:
        key_files.add(vault.key.file)
    for recipe in vault.contents.recipes():
        private_files.conceal_code(file_of(recipe, vault.folder))
    drawn_items.remember(vault, items)
    if any(item.label.split != "public" for item in items):
        with suppress(OSError):  # Inspect cannot keep anything in a folder that cannot be made.
            private_logs.protect_inspects_data()
    _register()


def watch_labelled(vault: Vault, labels: Iterable[VaultLabel]) -> None:
    """Works like `watch`, for a task of Proctor's own, whose samples keep their labels."""
    watch(vault, [DrawnItem(Content(id="", text=""), label) for label in labels])


@cache
def _register() -> None:
    description = "Records which runs have seen a vault's items."
    hooks(name="vault", description=description)(VaultUsageHooks)


@dataclass
class _Evaluation:
    """Holds what the hooks know of one task that is running."""

    spec: EvalSpec
    log: str
    uses: UsageTracker
    is_private: bool = False
    searched: set[int] = field(default_factory=set)
    """The messages with these hashes have been searched for items."""

    def protect_log_for(self, labels: Iterable[VaultLabel]) -> None:
        """Makes the log private, if one of these items is."""
        private = next((label for label in labels if label.split != "public"), None)
        if private is None or self.is_private:
            return
        spec = self.spec
        private_logs.protect_log(self.log, spec)
        self.is_private = True
        if not spec.dataset.location and not current_recorder.get():
            # By this, a report knows that the log is private even if no sample has a label.
            spec.dataset.location = str(drawn_items.opened_vaults[private.id].folder / VAULT_FILE)


class VaultUsageHooks(Hooks):
    """Receives the events of every evaluation in this process."""

    def __init__(self) -> None:
        self._evaluations: dict[str, _Evaluation] = {}

    async def on_task_start(self, data: TaskStart) -> None:
        spec = data.spec
        recorder = current_recorder.get()
        with _stop_on_error():
            task = inspect_compat.held_by_inspect(Task)
            log = inspect_compat.log_location()
            ids = spec.dataset.sample_ids or []
            uses = UsageTracker(recorder, (spec.task_id, spec.task), spec.model, task, ids)
            evaluation = self._evaluations[data.eval_id] = _Evaluation(spec, log, uses)
            # The log's header has the solver's arguments, which may hold worked examples.
            arguments = strings({"steps": [step.params for step in data.plan.steps]})
            quoted = uses.recognizer.quoted_in("\n".join(text for _, text in arguments), [])
            evaluation.protect_log_for([*uses.planned, *(item.label for item in quoted)])
            if not recorder:
                _check_retry(spec.task_id, uses)

    async def on_sample_attempt_start(self, data: SampleAttemptStart) -> None:
        evaluation = self._evaluations.get(data.eval_id)
        if evaluation is None:
            return
        with _stop_on_error():
            state = inspect_compat.held_by_inspect(TaskState)
            sample = _sample_of(state)
            match = evaluation.uses.match(sample)
            _current_match.set(match)
            evaluation.protect_log_for(item.label for item in match.items)
            if match.own:
                _restore_label(state, match.own, drawn_items.content_of(sample).target)
            if not dry_run.get():
                evaluation.uses.start(sample)

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        """Records the items in a request, since a solver or a tool may show some of no sample."""
        evaluation = self._evaluations.get(data.eval_id or "")
        match = _current_match.get()
        if evaluation is None:
            return
        texts = [message.text for message in data.input if message.role != "assistant"]
        new = [text for text in texts if hash(text) not in evaluation.searched]
        with _stop_on_error():
            known = match.items if match else []
            quoted = evaluation.uses.recognizer.quoted_in("\n".join(new), known)
            labels = [item.label for item in quoted]
            evaluation.protect_log_for(labels)
            if labels and not dry_run.get():
                record_as_seen = tell_driver.get() or evaluation.uses.see
                record_as_seen(labels)
        evaluation.searched.update(map(hash, new))

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        evaluation = self._evaluations.get(data.eval_id)
        if evaluation is None or not evaluation.uses.records:
            return
        stems = [stem for vault in evaluation.uses.records for stem in drawn_items.stems_of(vault)]
        trial = current_trial.get()
        guard = trial.guarding("search for canaries") if trial else _stop_on_error()
        with guard:
            for finding in find_recalled_canaries(list(transcript().history.events_from(0)), stems):
                if trial:
                    trial.findings.add(finding)
                else:
                    transcript().info(finding.model_dump(), source=STORE_KEY)

    async def on_sample_end(self, data: SampleEnd) -> None:
        evaluation = self._evaluations.get(data.eval_id)
        sample = data.sample
        if evaluation and evaluation.uses.records:
            with _stop_on_error():
                evaluation.uses.end(sample.id, _exposures_in(sample), list(sample.model_usage))

    async def on_task_end(self, data: TaskEnd) -> None:
        evaluation = self._evaluations.pop(data.eval_id, None)
        if evaluation:
            evaluation.uses.close()


def _exposures_in(sample: EvalSample) -> Iterator[Finding]:
    for event in sample.events:
        if event.event != "info" or event.source != STORE_KEY:
            continue
        if isinstance(event.data, dict) and event.data.get("kind") == "exposure":
            yield Finding.model_validate(event.data)


def _sample_of(state: TaskState) -> Sample:
    choices = [choice.value for choice in state.choices]
    return Sample(
        state.input, choices, list(state.target), state.sample_id, metadata=state.metadata
    )


def _restore_label(state: TaskState, item: DrawnItem, target: Sequence[str]) -> None:
    """Gives a rebuilt sample its item's metadata back.

    The log takes its metadata from the state, so the dataset stays as its task made it.
    """
    state.metadata.setdefault(LABEL_KEY, item.label.as_metadata()[LABEL_KEY])
    # A task that has changed the answer must not be graded by the generator's.
    if item.recipe and (target == item.content.target or not any(target)):
        state.metadata.setdefault(RECIPE_KEY, item.recipe)


def _check_retry(task_id: str, uses: UsageTracker) -> None:
    """Refuses a retry whose ids mean other items now, since Inspect reuses samples by id."""
    if all(match.own and match.own.content.id == id for id, match in uses.matches.items()):
        return
    for vault_id in {label.id for label in uses.planned}:
        earlier = earlier_use(drawn_items.opened_vaults[vault_id], task_id)
        labels = [label for label in uses.planned if label.id == vault_id]
        if earlier is None:
            continue
        advice = []
        if not {label.release for label in labels} >= set(earlier.releases):
            advice.append(f"release={earlier.releases[0]}")
        if not {label.nonce for label in labels} >= set(earlier.nonces):
            advice.append(f'nonce="{earlier.nonces[0]}"')
        if advice:
            raise InputError(
                "This retry has other items than the first attempt, under the same ids. "
                f"Give vault_dataset() {' and '.join(advice)}, or use a new log folder."
            )


@contextmanager
def _stop_on_error() -> Iterator[None]:
    """Stops the sample and the run, since an item whose use is not on record must not be used.

    Inspect swallows any exception from a hook but that of a limit.
    """
    try:
        yield
    except Exception as error:
        problem: ProctorError = MachineError(f"Cannot record the vault's use: {describe(error)}")
        if isinstance(error, InputError) and not error.__cause__:
            problem = error
        logging.getLogger(__name__).error(problem)
        run = current_run.get()
        if run:
            run.fail(problem)
        raise LimitExceededError("custom", value=1, limit=1, message=str(problem)) from None
