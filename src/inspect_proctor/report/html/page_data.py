"""Chooses the trials, findings, transcripts and refused requests that a run's page holds.

However large the run, the page holds at most the amounts below, and says what it left out. The
page's scripts know a trial by its index in the page's own list of trials.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TypeVar

from inspect_proctor.report.findings_list import list_findings
from inspect_proctor.report.html.page import embed_json
from inspect_proctor.report.html.page_json import (
    Json,
    PageFinding,
    finding_json,
    transcript_json,
    trial_json,
)
from inspect_proctor.report.tries.find_tries import TryReader, try_of_finding
from inspect_proctor.report.tries.try_steps import TrySteps
from inspect_proctor.results.summary import Summary, TrialResult
from inspect_proctor.terminal.plurals import counted

MAX_TRIALS = 50_000
MAX_FINDINGS = 20_000
MAX_DISTINCT_REFUSALS = 2_000
# Trials with findings share one budget for their transcripts, and the others share another.
MAX_FLAGGED_TRANSCRIPTS = 10_000
MAX_FLAGGED_BYTES = 12_000_000
MAX_OTHER_TRANSCRIPTS = 1_000
MAX_OTHER_BYTES = 4_000_000
MAX_TRANSCRIPT_CHARACTERS = 300_000
MAX_TRIALS_READ_FOR_REFUSALS = 2_000
MAX_UNPACKED_BYTES_READ = 2 * 2**30

_STATES_BY_INTEREST = ("forfeited", "unscored", "failed", "partial", "passed")

T = TypeVar("T")


@dataclass
class PageData:
    """Holds the JSON that the page embeds, and a sentence on each thing that it leaves out."""

    data: Json
    left_out: list[str]


def build_page_data(summary: Summary, *, public: bool) -> PageData:
    """Returns the page's data. A public page has no transcripts, refusals or finding ids."""
    return _PageBuilder(summary).build(public)


class _PageBuilder:
    """Gathers the data of one page."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._left_out: list[str] = []
        self._items = self._limit(list_findings(summary), MAX_FINDINGS, "findings, the most severe")
        self._trials = self._choose_trials()
        self._findings_by_trial: dict[int, list[PageFinding]] = defaultdict(list)
        self._refusals = _RefusalList()

    def build(self, public: bool) -> PageData:
        findings = self._finding_rows(with_ids=not public)
        trials = self._trial_rows()
        if not public:
            self._add_transcripts(trials)
        data = {
            "run": self._summary.folder,
            "range": self._summary.score.range,
            "trials": trials,
            "findings": findings,
            "refusals": self._refusals.commonest_first(),
        }
        return PageData(data, self._left_out)

    def _limit(self, items: list[T], max_items: int, description: str) -> list[T]:
        """Returns the first items, and notes it if any were left out."""
        if len(items) > max_items:
            self._left_out.append(f"It lists {max_items:,} of {len(items):,} {description}.")
        return items[:max_items]

    def _choose_trials(self) -> list[TrialResult]:
        """Returns the trials to list, in the run's order. Those with findings are kept first."""
        flagged = {id(item.trial) for item in self._items}
        ranked = sorted(self._summary.trials, key=lambda trial: id(trial) not in flagged)
        kept = {id(trial) for trial in self._limit(ranked, MAX_TRIALS, "trials")}
        return [trial for trial in self._summary.trials if id(trial) in kept]

    def _finding_rows(self, *, with_ids: bool) -> list[Json]:
        index_of_trial = {id(trial): index for index, trial in enumerate(self._trials)}
        rows = []
        for item in self._items:
            index = index_of_trial[id(item.trial)]
            row = finding_json(item, index, with_id=with_ids)
            rows.append(row)
            self._findings_by_trial[index].append(PageFinding(item, row))
        return rows

    def _trial_rows(self) -> list[Json]:
        groups_by_trial = defaultdict(list)
        for index, group in enumerate(self._summary.failure_groups):
            for name in group.trials:
                groups_by_trial[name.sample, name.epoch].append(index)
        return [
            trial_json(trial, self._summary.score, groups_by_trial.get((trial.sample, trial.epoch)))
            for trial in self._trials
        ]

    def _add_transcripts(self, rows: list[Json]) -> None:
        """Reads the logs, adds transcripts to the trials' rows, and gathers the refusals."""
        flagged = list(self._findings_by_trial)[:MAX_FLAGGED_TRANSCRIPTS]
        others = self._unflagged_in_turn(rows)[:MAX_OTHER_TRANSCRIPTS]
        budgets = dict.fromkeys(flagged, _SharedBudget(len(flagged), MAX_FLAGGED_BYTES))
        budgets |= dict.fromkeys(others, _SharedBudget(len(others), MAX_OTHER_BYTES))
        only_for_refusals = [
            index
            for index, trial in enumerate(self._trials)
            if _count_refusals(trial) and index not in budgets
        ]
        to_read = [*budgets, *only_for_refusals[:MAX_TRIALS_READ_FOR_REFUSALS]]

        logs = TryReader(MAX_UNPACKED_BYTES_READ)
        for index, tries in logs.read_tries((index, self._trials[index]) for index in to_read):
            self._refusals.add(index, tries[0])
            budget = budgets.get(index)
            if budget:
                transcripts = self._transcripts(index, tries, budget.next_share())
                budget.spend(transcripts)
                rows[index]["transcripts"] = transcripts
        self._note_omissions(rows, logs)

    def _unflagged_in_turn(self, rows: list[Json]) -> list[int]:
        """Orders the trials without findings by taking one of each state in turn.

        A large run then still shows some transcripts of each state.
        """
        counts: Counter[str] = Counter()
        ranks = {}
        for index, trial in enumerate(self._trials):
            if trial.tries and index not in self._findings_by_trial:
                state = rows[index]["state"]
                counts[state] += 1
                ranks[index] = (counts[state], _STATES_BY_INTEREST.index(state))
        return sorted(ranks, key=lambda index: ranks[index])

    def _transcripts(self, trial_index: int, tries: list[TrySteps], room: int) -> list[Json]:
        """Returns the last try's transcript, and those of earlier tries that have a finding."""
        findings_by_try: dict[int, list[PageFinding]] = {0: []}
        for finding in self._findings_by_trial.get(trial_index, ()):
            try_index = try_of_finding(finding.item.finding, finding.item.trial, tries)
            if try_index is not None:
                findings_by_try.setdefault(try_index, []).append(finding)
                finding.json["transcript"] = list(findings_by_try).index(try_index)
        room_per_try = room // len(findings_by_try)
        return [
            transcript_json(tries[try_index], findings, room_per_try)
            for try_index, findings in findings_by_try.items()
        ]

    def _note_omissions(self, rows: list[Json], logs: TryReader) -> None:
        tried = sum(1 for trial in self._summary.trials if trial.tries)
        shown = [index for index, row in enumerate(rows) if "transcripts" in row]
        if len(shown) < tried:
            flagged = sum(1 for index in shown if index in self._findings_by_trial)
            self._left_out.append(
                f"It has transcripts for {len(shown):,} of {counted(tried, 'trial')}, "
                f"and for {flagged:,} of the {len(self._findings_by_trial):,} with findings."
            )
        cut = 0
        for index in shown:
            if any(transcript["cut"] for transcript in rows[index]["transcripts"]):
                cut += 1
        if cut:
            self._left_out.append(f"It shortens {counted(cut, 'transcript')}, and marks each cut.")
        refusals = sum(map(_count_refusals, self._summary.trials))
        if refusals > self._refusals.listed:
            self._left_out.append(
                f"It lists {self._refusals.listed:,} of the {refusals:,} requests "
                "that the gateway did not let through."
            )
        self._left_out += list(logs.problems.values())[:5]


class _RefusalList:
    """Counts the requests that the gateway did not let through. Equal ones share a row."""

    def __init__(self) -> None:
        self.listed = 0
        """This counts the requests that the rows stand for."""
        self._rows: dict[tuple[str, ...], Json] = {}

    def add(self, trial_index: int, steps: TrySteps) -> None:
        for request in steps.requests:
            if request.decision == "allowed":
                continue
            fields = {
                "decision": request.decision,
                "method": request.method[:20],
                "url": request.url[:300],
                "reason": request.reason[:300],
            }
            key = tuple(fields.values())
            if key not in self._rows:
                if len(self._rows) >= MAX_DISTINCT_REFUSALS:
                    continue
                first_seen = {"trial": trial_index, "step": request.step}
                self._rows[key] = {**fields, "count": 0, "trials": 0, **first_seen, "last": None}
            row = self._rows[key]
            row["count"] += 1
            if row["last"] != trial_index:
                row["trials"] += 1
                row["last"] = trial_index
            self.listed += 1

    def commonest_first(self) -> list[Json]:
        return sorted(self._rows.values(), key=lambda row: -row["count"])


class _SharedBudget:
    """Shares bytes evenly among transcripts. What a short one leaves goes to the rest."""

    def __init__(self, trials: int, total_bytes: int) -> None:
        self._trials_left = trials
        self._bytes_left = total_bytes

    def next_share(self) -> int:
        return min(max(self._bytes_left, 0) // self._trials_left, MAX_TRANSCRIPT_CHARACTERS)

    def spend(self, transcripts: list[Json]) -> None:
        self._trials_left -= 1
        self._bytes_left -= len(embed_json(transcripts).encode())


def _count_refusals(trial: TrialResult) -> int:
    return sum(count for decision, count in trial.requests.items() if decision != "allowed")
