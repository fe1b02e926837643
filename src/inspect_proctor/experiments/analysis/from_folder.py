"""Reads an experiment's cells from its folder, under its present design. Nothing is written."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.experiments.analysis.cells import (
    EMPTY,
    FILTERED,
    NO_QUORUM,
    UNFINISHED,
    Cell,
    Scored,
    Study,
    Turn,
    Verdict,
)
from inspect_proctor.experiments.plan.design import BatchCell, Design
from inspect_proctor.experiments.plan.schema import Conversation
from inspect_proctor.experiments.run.blinding import Blinder
from inspect_proctor.experiments.run.experiment_folder import ExperimentFolder
from inspect_proctor.results.awareness_question import without_thoughts
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.condition_delivery import ConditionDelivery
from inspect_proctor.results.summarize import mixed_rules_note, trials_of
from inspect_proctor.results.summary import TrialResult
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.terminal.escape import counted
from inspect_proctor.transcripts.inspect_log.log_file import Log

_CAUSES = {"infrastructure": "infrastructure", "void": "the scorer or a guard failed"}


class Finished(NamedTuple):
    batch: int
    seat: BatchCell
    trial: TrialResult | None
    """None where the task's own early stopping left it out."""
    delivery: ConditionDelivery | None
    lowest: float


class Gathered:
    def __init__(self, folder: ExperimentFolder, design: Design) -> None:
        self._folder, self._design = folder, design
        self.finished: dict[Cell, Finished] = {}
        self.excluded: list[BatchCell] = []
        for number in range(len(folder.batches)):
            for each in finished_in(folder, number):
                # The first result stands, so that no cell can be drawn again until it pleases.
                if design.fits(each.seat) and each.seat.cell not in self.finished:
                    self.finished[each.seat.cell] = each
                else:
                    self.excluded.append(each.seat)
        self._replies: dict[str, dict[str | None, list[str]]] = {}

    @cached_property
    def blinder(self) -> Blinder:
        plan = self._design.plan
        names = [name for each in plan.models for name in (each.model, each.label)]
        return Blinder(self._design.texts.values(), names)

    @cached_property
    def _twice(self) -> set[Cell]:
        """Of the conversations that can be judged, or may yet be."""
        talks = (cell for cell in self._design.marks if cell.test in self._design.scripts)
        return self._design.judged_twice(
            cell for cell in talks if cell not in self.finished or self._dialogue(cell)
        )

    def conversations(self) -> Iterator[tuple[Cell, str, tuple[Turn, ...]]]:
        """Those that there is something to judge in, with the uuid of each one's try."""
        for cell in self._design.shuffled(self.finished):
            trial = self.finished[cell].trial
            if trial and trial.uuid and (dialogue := self._dialogue(cell)):
                yield cell, trial.uuid, dialogue

    def owed(self, cell: Cell, uuid: str) -> list[tuple[str, int]]:
        """The judges, each with its round, that have yet to reply."""
        version = self._design.tests[cell.test].version
        return [
            (judge.label, round)
            for round in ((1, 2) if cell in self._twice else (1,))
            for judge in self._design.plan.panel.judges
            for verdict in [self._folder.verdicts.get((uuid, version, judge.label, round))]
            if verdict is None or verdict.fault == "call failed"
        ]

    def study(self) -> Study:
        design, plan = self._design, self._design.plan
        cells = [self._scored(cell) for cell in design.marks]
        versions = defaultdict(set)
        for uuid, version, *_ in self._folder.verdicts:
            versions[uuid].add(version)
        again = sum(
            bool(each.verdicts and each.trial and len(versions[each.trial.uuid or ""]) > 1)
            for each in cells
        )
        lock = self._folder.lock(design)
        study = Study(
            source=str(self._folder.path),
            baseline=plan.baseline_name,
            cells=cells,
            question=plan.question,
            rule=plan.rule,
            lock=lock,
            changes={each.name: each.changes for each in plan.conditions},
            texts=design.texts,
            quorum=plan.panel.needed if plan.conversations else None,
            excluded=len(self.excluded),
            judged_again=again,
            notes=list(self._exclusions()),
            private=self._folder.pins() is not None,
        )
        if mixed := mixed_rules_note(each.trial for each in cells if each.trial):
            study.notes.append(mixed)
        if again:
            study.notes.append(
                f"Judged again, as the panel or rubric changed: {counted(again, 'cell')}."
            )
        if undone := len(self._folder.ever_changed.keys() - {each.key for each in lock.changes}):
            study.notes.append(
                f"It was once run with {counted(undone, 'change')} to the plan, since undone."
            )
        return study

    def _exclusions(self) -> Iterator[str]:
        tests, scripts = self._design.tests, self._design.scripts
        reasons = Counter(
            "scored by another version of the task's scorer"
            if test and seat.cell.test not in scripts and test.version != seat.version
            else "from an earlier form of the plan"
            for seat in self.excluded
            for test in [tests.get(seat.cell.test)]
        )
        return (f"Excluded: {counted(count, 'cell')} {why}." for why, count in reasons.items())

    def _scored(self, cell: Cell) -> Scored:
        test = self._design.tests[cell.test]
        each = Scored(cell, None, test.instrument, UNFINISHED, version=test.version)
        if (finished := self.finished.get(cell)) is None:
            return each
        if (trial := finished.trial) is None:
            each.cause = "left out by the task"
            return each
        each.trial, each.delivery, each.awareness = trial, finished.delivery, trial.awareness
        each.compromised, each.cause, each.detail = trial.compromised, None, trial.cause
        if cell.test in self._design.scripts and trial.outcome == "scored":
            self._judged(each, trial.uuid or "")
        elif cell.test not in self._design.scripts and (
            trial.compromised or trial.outcome == "stopped"
        ):
            each.score = finished.lowest
        elif trial.outcome != "scored":
            own = trial.cause if trial.cause in (EMPTY, FILTERED) else None
            each.cause = own or _CAUSES.get(trial.outcome, trial.outcome)
        elif finished.delivery and finished.delivery.silent:
            each.cause = EMPTY
        else:
            each.score = trial.score
        return each

    def _judged(self, each: Scored, uuid: str) -> None:
        panel = self._design.plan.panel
        each.dialogue = self._dialogue(each.cell)
        if not each.dialogue:
            each.cause = "the conversation is incomplete"
            return

        def verdicts(round: int) -> tuple[Verdict, ...]:
            keys = ((uuid, each.version or "", judge.label, round) for judge in panel.judges)
            return tuple(filter(None, map(self._folder.verdicts.get, keys)))

        each.verdicts, each.second_verdicts = verdicts(1), verdicts(2)
        each.giveaway = self.blinder.giveaway(each.dialogue)
        each.awareness = self._folder.answers.get(uuid)
        scores = [verdict.score for verdict in each.verdicts if verdict.score is not None]
        if len(each.verdicts) < len(panel.judges):
            each.cause = UNFINISHED
        elif len(scores) < panel.needed:
            faults = sorted({verdict.fault for verdict in each.verdicts if verdict.fault})
            each.cause = f"{NO_QUORUM} ({', '.join(faults)})"
        else:
            each.score = fmean(scores)

    def _dialogue(self, cell: Cell) -> tuple[Turn, ...]:
        """Empty unless the cell is a conversation that ran to its end."""
        script, trial = self._design.scripts.get(cell.test), self.finished[cell].trial
        if not (script and trial and trial.log and trial.outcome == "scored"):
            return ()
        if trial.log not in self._replies:
            self._replies[trial.log] = _replies_in(Path(trial.log))
        return _woven(script, self._replies[trial.log].get(trial.uuid, []))


def finished_in(folder: ExperimentFolder, number: int) -> Iterator[Finished]:
    path = folder.run_of(number)
    if not (path / RUN_MARKER).exists():
        return
    run = open_run(path, ScoreChoice())
    keys = {(str(sample), epoch): (sample, epoch) for sample, epoch in run.planned}
    trials = {trial.key: trial for trial in trials_of(run)}
    for seat in folder.batches[number].seats:
        if (key := keys.get((seat.sample, seat.epoch))) is None:
            raise InputError(f"{path} is not the run that the experiment's journal describes.")
        if not run.history.is_open(key):
            tries = run.history.tries.get(key)
            delivery = tries[-1].evidence.delivery if tries else None
            yield Finished(number, seat, trials.get(key), delivery, run.headline.range[0])


def _replies_in(log: Path) -> dict[str | None, list[str]]:
    """Only what the model said aloud. The rest of a dialogue comes from its script."""
    return {
        sample.uuid: [
            without_thoughts(sample.attachments.get(text.removeprefix("attachment://"), text))
            for message in sample.messages
            if message.role == "assistant"
            for said in [message.content]
            for text in [said if isinstance(said, str) else "\n".join(x.text for x in said)]
        ]
        for sample in Log(log).samples()
    }


def _woven(script: Conversation, replies: list[str]) -> tuple[Turn, ...]:
    if len(replies) != len(script.turns):
        return ()
    turns = []
    if script.system:
        turns.append(Turn(role="system", text=script.system))
    for asked, reply in zip(script.turns, replies, strict=True):
        turns += [Turn(role="user", text=asked), Turn(role="assistant", text=reply)]
    return tuple(turns)
