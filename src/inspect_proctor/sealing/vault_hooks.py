"""Follows a vault's items through any evaluation, sealed or not, and records their use."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from inspect_ai.hooks import (
    Hooks,
    SampleEnd,
    SampleScoring,
    SampleStart,
    TaskEnd,
    TaskStart,
    hooks,
)
from inspect_ai.log import transcript
from inspect_ai.util import LimitExceededError
from msgspec.structs import replace
from platformdirs import user_data_path

from inspect_proctor.errors import MachineError, describe
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.normal import View
from inspect_proctor.leaks.provenance import Label, canaries_in, label_of
from inspect_proctor.results.records import STORE_KEY, SampleId
from inspect_proctor.sealing import sources
from inspect_proctor.sealing.recall import recalled
from inspect_proctor.sealing.run import Recorder, current_recorder, current_run, dry_run
from inspect_proctor.sealing.trial import current_trial
from inspect_proctor.vault.contents import now
from inspect_proctor.vault.generating import file_of
from inspect_proctor.vault.store import Vault
from inspect_proctor.vault.uses import Register, Use


@dataclass
class _Watched:
    register: Register
    stems: tuple[str, str]
    numbers: dict[str, int]
    """Of the stored items that were drawn, by id."""


_watched: dict[str, _Watched] = {}
key_files: set[Path] = set()
"""Of the vaults that have been opened."""


def watch(vault: Vault, labels: Mapping[str, Label]) -> None:
    """Hides the vault and its key from agents, and has the use of these samples recorded."""
    head = vault.contents.head
    sources.conceal(vault.folder, vault.key.file)
    key_files.update(filter(None, [vault.key.file]))
    for recipe in (recipe for release in head.releases for recipe in release.generators):
        sources.conceal_code(file_of(recipe, vault.folder))
    numbers = {id: x.number for id, x in labels.items() if x.split != "generated"}
    before = _watched[head.id].numbers if head.id in _watched else {}
    stems = head.public_stem, head.private_stem
    _watched[head.id] = _Watched(Register(vault), stems, before | numbers)
    if any(label.split != "public" for label in labels.values()):
        # Inspect keeps running samples there, and traces that name them.
        with suppress(OSError):
            user_data_path("inspect_ai", ensure_exists=True).chmod(0o700)
    _register()


def stems_of(label: Label) -> tuple[str, ...]:
    return _watched[label.id].stems if label.id in _watched else (label.stem,)


@cache
def _register() -> None:
    hooks(name="vault", description="Records which runs have seen a vault's items.")(Watcher)


class _Record:
    """One evaluation's use of one vault.

    Before the first sample starts, all that are planned go on record as seen, so that a kill can
    only overstate their use. At the end that gives way to what did happen.
    """

    def __init__(self, watched: _Watched, blank: Use, ids: Iterable[SampleId]) -> None:
        self._watched = watched
        self._blank = blank
        self._files: list[Path] = []
        self._models = set(blank.models)
        self._planned = {watched.numbers.get(str(id), 0) for id in ids}
        self._seen: set[int] = set()
        self._exposed: set[str] = set()
        self._draws: set[tuple[int, str | None]] = set()

    def start(self, label: Label) -> None:
        number = 0 if label.split == "generated" else label.number
        is_new = (label.release, label.nonce) not in self._draws
        self._draws.add((label.release, label.nonce))
        self._seen.add(number)
        if is_new or (number and number not in self._planned):
            self._write({number} if self._files else {number, *self._planned}, set())
            self._planned.add(number)

    def end(self, label: Label, quotes: list[str], models: Sequence[str]) -> None:
        """`quotes` are those of the trial's exposures."""
        self._models.update(models)
        named = canaries_in(View("\n".join(quotes)), self._watched.stems)
        if quotes and (new := {label.canary, *named} - self._exposed):
            self._exposed |= new
            self._write(set(), new)

    def close(self) -> None:
        drafts = list(self._files)
        self._write(self._seen, self._exposed)
        for file in drafts:
            file.unlink(missing_ok=True)

    def _write(self, seen: set[int], exposed: set[str]) -> None:
        use = replace(
            self._blank,
            models=sorted(self._models),
            releases=sorted({release for release, _ in self._draws}),
            nonces=sorted({nonce for _, nonce in self._draws if nonce}),
            seen=sorted(seen - {0}),
            exposed=sorted(exposed),
        )
        self._files.append(self._watched.register.write(use))


class Uses:
    """One evaluation's use of the vaults that it draws on. `ids` are its samples'."""

    def __init__(
        self, ledger: Recorder | None, task: tuple[str, str], model: str, ids: Sequence[SampleId]
    ) -> None:
        """`task` is an id and a name, for an evaluation that has no run folder."""
        if ledger:
            began, file = ledger.memory()
            task = f"{file.parent.resolve()} {began}", str(file.parent)
        self._blank = Use(*task, time=now(), models=[model])
        self._ids = ids
        self.records: dict[str, _Record] = {}

    def start(self, label: Label) -> None:
        if label.id not in self.records:
            self.records[label.id] = _Record(_watched[label.id], self._blank, self._ids)
        self.records[label.id].start(label)

    def end(self, label: Label, findings: Iterable[Finding], models: Sequence[str]) -> None:
        # A page that only names the benchmark holds nothing of this item.
        quotes = [x.quote for x in findings if x.kind == "exposure" and x.signal != "name"]
        self.records[label.id].end(label, quotes, models)

    def close(self) -> None:
        for record in self.records.values():
            record.close()


def watched_label(metadata: Mapping[str, object] | None) -> Label | None:
    label = label_of(metadata)
    return label if label and label.id in _watched else None


@dataclass
class _Evaluation:
    uses: Uses
    labels: dict[str, Label] = field(default_factory=dict)
    """Of the samples that are running, by uuid."""
    is_private: bool = False


class Watcher(Hooks):
    def __init__(self) -> None:
        self._evaluations: dict[str, _Evaluation] = {}

    async def on_task_start(self, data: TaskStart) -> None:
        spec = data.spec
        ids = spec.dataset.sample_ids or []
        uses = Uses(current_recorder.get(), (spec.task_id, spec.task), spec.model, ids)
        self._evaluations[data.eval_id] = _Evaluation(uses)

    async def on_sample_start(self, data: SampleStart) -> None:
        evaluation = self._evaluations.get(data.eval_id)
        if evaluation is None or (label := watched_label(data.summary.metadata)) is None:
            return
        evaluation.is_private |= label.split != "public"
        if not dry_run.get():
            with _or_stop():
                evaluation.uses.start(label)
                evaluation.labels[data.sample_id] = label

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        evaluation = self._evaluations.get(data.eval_id)
        if evaluation is None or not evaluation.uses.records:
            return
        stems = [stem for vault in evaluation.uses.records for stem in _watched[vault].stems]
        trial = current_trial.get()
        with trial.guarding("search for canaries") if trial else _or_stop():
            for finding in recalled(list(transcript().history.events_from(0)), stems):
                if trial:
                    trial.add_finding(finding)
                else:
                    transcript().info(finding.model_dump(), source=STORE_KEY)

    async def on_sample_end(self, data: SampleEnd) -> None:
        evaluation, sample = self._evaluations.get(data.eval_id), data.sample
        if evaluation and (label := evaluation.labels.pop(data.sample_id, None)):
            ours = (x.data for x in sample.events if x.event == "info" and x.source == STORE_KEY)
            exposures = (x for x in ours if isinstance(x, dict) and x.get("kind") == "exposure")
            with _or_stop():
                findings = map(Finding.model_validate, exposures)
                evaluation.uses.end(label, findings, list(sample.model_usage))

    async def on_task_end(self, data: TaskEnd) -> None:
        if evaluation := self._evaluations.pop(data.eval_id, None):
            if evaluation.is_private and not current_recorder.get():
                _keep_private(Path(data.log.location.removeprefix("file://")))
            evaluation.uses.close()


@contextmanager
def _or_stop() -> Iterator[None]:
    """An item whose use is not on record must not be used. Inspect lets only a limit out."""
    try:
        yield
    except Exception as error:
        problem = MachineError(f"Cannot record the vault's use: {describe(error)}")
        logging.getLogger(__name__).error(problem)
        if run := current_run.get():
            run.fail(problem)
        raise LimitExceededError("custom", value=1, limit=1, message=str(problem)) from None


def _keep_private(log: Path) -> None:
    """Under plain Inspect, the folder of logs is the user's. So only this log is protected."""
    if not os.path.isfile(log):
        return
    log.chmod(0o600)
    pattern = re.sub(r"([\\*?\[ ])", r"\\\1", log.name)
    with (log.parent / ".gitignore").open("a") as file:
        file.write(f"\n# Holds private items from a vault.\n/{pattern}\n")
