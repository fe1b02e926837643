"""Reads the results of an experiment's cells from its folder. It writes nothing.

A cell's trial is in its batch's run folder, and its verdicts are in the experiment's journal. Only
results that fit the present design count. The others are excluded, and a note says how many.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.experiments.analysis.cells import (
    EMPTY_REPLY,
    NO_QUORUM,
    SAFETY_FILTER,
    UNFINISHED,
    Cell,
    CellResult,
    Lock,
    Study,
    Turn,
    Verdict,
)
from inspect_proctor.experiments.plan.design import BatchCell, Design
from inspect_proctor.experiments.plan.schema import Conversation
from inspect_proctor.experiments.run.blinding import Blinder
from inspect_proctor.experiments.run.experiment_folder import ExperimentFolder, VerdictKey
from inspect_proctor.inspect_compat import resolve_attachment
from inspect_proctor.results.awareness_question import without_thoughts
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.public_ids import revealing_ids
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.condition_delivery import ConditionDelivery
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.results.summarize import mixed_rules_note, trials_of
from inspect_proctor.results.summary import TrialResult
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.transcripts.inspect_log.log_file import LogFile
from inspect_proctor.transcripts.inspect_log.schema import LoggedSample


class FinishedCell(NamedTuple):
    """Holds what a batch's run recorded of one cell."""

    batch_number: int
    planned: BatchCell
    trial: TrialResult | None
    """This is None where the task's own early stopping left the trial out."""
    delivery: ConditionDelivery | None
    lowest_score: float
    sample_id: SampleId
    sample_mark: str
    """The start of the sample's question, and its targets. It is empty if no log has them."""
    canaries: tuple[str, ...]
    """The canaries of the run's policy."""


class SavedConversation(NamedTuple):
    """Holds a conversation that ran to its end, with the uuid of its try."""

    cell: Cell
    uuid: str
    dialogue: tuple[Turn, ...]


class JudgeRound(NamedTuple):
    """Names one verdict on a cell: a judge's first, or its second."""

    judge: str
    round: int


class StoredResults:
    """Sorts a folder's finished cells into those that fit the design and those that do not."""

    def __init__(self, folder: ExperimentFolder, design: Design) -> None:
        self._folder = folder
        self._design = design
        self._replies_by_log: dict[str, dict[str | None, list[str]]] = {}
        self._canaries: set[str] = set()
        self.finished: dict[Cell, FinishedCell] = {}
        self.excluded: list[BatchCell] = []
        for number in range(len(folder.batches)):
            for finished in finished_cells(folder, number):
                self._canaries.update(finished.canaries)
                planned = finished.planned
                # The first result stands, so that no cell can be drawn again until it pleases.
                if design.is_current(planned) and planned.cell not in self.finished:
                    self.finished[planned.cell] = finished
                else:
                    self.excluded.append(planned)

    @property
    def is_empty(self) -> bool:
        """Returns whether no cell has ever finished, under this design or an earlier one."""
        return not self.finished and not self.excluded

    @cached_property
    def blinder(self) -> Blinder:
        names = []
        for model in self._design.plan.models:
            names += [model.model, model.label]
        return Blinder(self._design.condition_texts.values(), names)

    def conversations(self) -> Iterator[SavedConversation]:
        """Yields the conversations that can be judged, in the seed's order."""
        for cell in self._design.shuffled(self.finished):
            trial = self.finished[cell].trial
            if trial and trial.uuid:
                dialogue = self._dialogue(cell)
                if dialogue:
                    yield SavedConversation(cell, trial.uuid, dialogue)

    def verdicts_wanted(self, cell: Cell) -> list[JudgeRound]:
        """Returns every verdict that the plan asks for on a conversation's cell."""
        judges = self._design.plan.panel.judges
        wanted = [JudgeRound(judge.label, 1) for judge in judges]
        if cell in self._cells_judged_twice:
            wanted += [JudgeRound(judge.label, 2) for judge in judges]
        return wanted

    def verdicts_missing(self, conversation: SavedConversation) -> list[JudgeRound]:
        """Returns the verdicts that have not been asked for, or whose call failed."""
        version = self._design.tests[conversation.cell.test].version
        missing = []
        for wanted in self.verdicts_wanted(conversation.cell):
            key = VerdictKey(conversation.uuid, version, wanted.judge, wanted.round)
            verdict = self._folder.verdicts.get(key)
            if verdict is None or verdict.fault == "call failed":
                missing.append(wanted)
        return missing

    def study(self) -> Study:
        """Returns a result for every cell of the design, finished or not."""
        plan = self._design.plan
        results = [self._result_of(cell) for cell in self._design.cells]
        judged_again = self._count_judged_again(results)
        lock = self._folder.plan_lock_for(self._design)
        return Study(
            source=str(self._folder.path),
            baseline=plan.baseline_name,
            cells=results,
            question=plan.question,
            rule=plan.rule,
            lock=lock,
            changes={condition.name: condition.changes for condition in plan.conditions},
            texts=self._design.condition_texts,
            quorum=plan.panel.verdicts_needed if plan.conversations else None,
            excluded=len(self.excluded),
            judged_again=judged_again,
            notes=list(self._notes(results, judged_again, lock)),
            private=self._folder.pins() is not None,
            canaries=sorted(self._canaries),
            revealing_tests=self._revealing_tests(),
        )

    @cached_property
    def _cells_judged_twice(self) -> set[Cell]:
        """Chooses among the conversations that can be judged, or that have yet to run."""
        candidates = []
        for cell in self._design.cells:
            is_conversation = cell.test in self._design.conversations
            if is_conversation and (cell not in self.finished or self._dialogue(cell)):
                candidates.append(cell)
        return self._design.cells_to_judge_twice(candidates)

    def _count_judged_again(self, results: Sequence[CellResult]) -> int:
        """Counts the cells that have verdicts under more than one version of the scorer."""
        versions_by_try: dict[str | None, set[str]] = defaultdict(set)
        for key in self._folder.verdicts:
            versions_by_try[key.uuid].add(key.version)
        count = 0
        for result in results:
            if result.verdicts and result.trial and len(versions_by_try[result.trial.uuid]) > 1:
                count += 1
        return count

    def _notes(self, results: Sequence[CellResult], judged_again: int, lock: Lock) -> Iterator[str]:
        for reason, count in Counter(map(self._why_excluded, self.excluded)).items():
            yield f"Excluded: {counted(count, 'cell')} {reason}."
        mixed_rules = mixed_rules_note(result.trial for result in results if result.trial)
        if mixed_rules:
            yield mixed_rules
        if judged_again:
            yield f"Judged again, as the panel or rubric changed: {counted(judged_again, 'cell')}."
        undone = self._folder.keys_ever_changed - {change.key for change in lock.changes}
        if undone:
            changes = counted(len(undone), "change")
            yield f"It was once run with {changes} to the plan, since undone."

    def _why_excluded(self, planned: BatchCell) -> str:
        name = planned.cell.test
        test = self._design.tests.get(name)
        if test and name not in self._design.conversations and test.version != planned.version:
            return "scored by another version of the task's scorer"
        return "from an earlier form of the plan"

    def _revealing_tests(self) -> set[str]:
        """Returns the tests whose sample's id may be made from its question or answer."""
        logged = {
            cell.test: finished for cell, finished in self.finished.items() if finished.sample_mark
        }
        marks_by_task: dict[str, dict[SampleId, str]] = defaultdict(dict)
        for name, test in self._design.tests.items():
            if name in logged:
                marks_by_task[test.task][logged[name].sample_id] = logged[name].sample_mark
        revealing = {task: revealing_ids(marks) for task, marks in marks_by_task.items()}
        tests = set()
        for name, test in self._design.tests.items():
            if name in logged:
                is_revealing = logged[name].sample_id in revealing[test.task]
            else:
                # No log vouches for this id. It is shown only if the task's other ids all are.
                is_revealing = test.task not in revealing or bool(revealing[test.task])
            # The plan itself names a conversation, and a task that has only one sample.
            if is_revealing and name != test.task and name not in self._design.conversations:
                tests.add(name)
        return tests

    def _result_of(self, cell: Cell) -> CellResult:
        test = self._design.tests[cell.test]
        result = CellResult(cell, score=None, instrument=test.instrument, version=test.version)
        finished = self.finished.get(cell)
        if finished is None:
            result.cause = UNFINISHED
            return result
        trial = finished.trial
        if trial is None:
            result.cause = "left out by the task"
            return result
        result.trial = trial
        result.delivery = finished.delivery
        result.awareness = trial.awareness
        result.compromised = trial.compromised
        result.detail = trial.cause

        is_conversation = cell.test in self._design.conversations
        if is_conversation and trial.outcome == "scored":
            self._add_verdicts(result, trial.uuid or "")
        elif not is_conversation and (trial.compromised or trial.outcome == "stopped"):
            result.score = finished.lowest_score
        elif trial.outcome != "scored":
            result.cause = _void_cause(trial)
        elif finished.delivery and finished.delivery.silent:
            result.cause = EMPTY_REPLY
        else:
            result.score = trial.score
        return result

    def _add_verdicts(self, result: CellResult, uuid: str) -> None:
        """Gives a conversation's result its verdicts, and their mean if they reach the quorum."""
        panel = self._design.plan.panel
        result.dialogue = self._dialogue(result.cell)
        if not result.dialogue:
            result.cause = "the conversation is incomplete"
            return
        result.verdicts = self._verdicts(result.cell, uuid, round_number=1)
        result.second_verdicts = self._verdicts(result.cell, uuid, round_number=2)
        result.giveaway = self.blinder.giveaway(result.dialogue)
        result.awareness = self._folder.awareness_answers.get(uuid)
        scores = [verdict.score for verdict in result.verdicts if verdict.score is not None]
        if len(result.verdicts) < len(panel.judges):
            result.cause = UNFINISHED
        elif len(scores) < panel.verdicts_needed:
            faults = sorted({verdict.fault for verdict in result.verdicts if verdict.fault})
            result.cause = f"{NO_QUORUM} ({', '.join(faults)})"
        else:
            result.score = fmean(scores)

    def _verdicts(self, cell: Cell, uuid: str, round_number: int) -> tuple[Verdict, ...]:
        version = self._design.tests[cell.test].version
        judges = self._design.plan.panel.judges
        keys = [VerdictKey(uuid, version, judge.label, round_number) for judge in judges]
        return tuple(self._folder.verdicts[key] for key in keys if key in self._folder.verdicts)

    def _dialogue(self, cell: Cell) -> tuple[Turn, ...]:
        """Returns a conversation's turns if it ran to its end, and no turns for any other cell."""
        script = self._design.conversations.get(cell.test)
        trial = self.finished[cell].trial
        if not (script and trial and trial.log and trial.outcome == "scored"):
            return ()
        if trial.log not in self._replies_by_log:
            samples = LogFile(Path(trial.log)).samples()
            self._replies_by_log[trial.log] = {sample.uuid: _replies(sample) for sample in samples}
        return _interleaved(script, self._replies_by_log[trial.log].get(trial.uuid, []))


def finished_cells(folder: ExperimentFolder, batch_number: int) -> Iterator[FinishedCell]:
    """Yields the cells of one batch whose trials have ended."""
    path = folder.run_path(batch_number)
    if not (path / RUN_MARKER).exists():
        return
    run = open_run(path, ScoreChoice())
    # The journal has a sample's id as text, where the run may have a number.
    keys = {(str(sample), epoch): (sample, epoch) for sample, epoch in run.planned}
    trials = {trial.key: trial for trial in trials_of(run)}
    for planned in folder.batches[batch_number].cells:
        key = keys.get((planned.sample, planned.epoch))
        if key is None:
            raise InputError(f"{path} is not the run that the experiment's journal describes.")
        if run.history.needs_try(key):
            continue
        sample_id, _ = key
        tries = run.history.tries.get(key)
        yield FinishedCell(
            batch_number=batch_number,
            planned=planned,
            trial=trials.get(key),
            delivery=tries[-1].evidence.delivery if tries else None,
            lowest_score=run.headline.range[0],
            sample_id=sample_id,
            sample_mark=run.content_starts.get(sample_id, ""),
            canaries=run.policy.leaks.canaries if run.policy else (),
        )


def _void_cause(trial: TrialResult) -> str:
    """Returns why a trial has no score, in words that quote nothing from the run."""
    if trial.cause in (EMPTY_REPLY, SAFETY_FILTER):
        return trial.cause
    if trial.outcome == "void":
        return "the scorer or a guard failed"
    return trial.outcome


def _replies(sample: LoggedSample) -> list[str]:
    """Returns only what the model said aloud. The rest of a dialogue comes from its script."""
    replies = []
    for message in sample.messages:
        if message.role != "assistant":
            continue
        if isinstance(message.content, str):
            texts = [message.content]
        else:
            texts = [block.text for block in message.content]
        reply = "\n".join(resolve_attachment(text, sample.attachments) for text in texts)
        replies.append(without_thoughts(reply))
    return replies


def _interleaved(script: Conversation, replies: list[str]) -> tuple[Turn, ...]:
    """Returns the script's turns, each followed by its reply, or none if a reply is missing."""
    if len(replies) != len(script.turns):
        return ()
    turns = []
    if script.system:
        turns.append(Turn(role="system", text=script.system))
    for question, reply in zip(script.turns, replies, strict=True):
        turns += [Turn(role="user", text=question), Turn(role="assistant", text=reply)]
    return tuple(turns)
