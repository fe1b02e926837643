"""The data behind the page's grid, findings and transcripts, kept within a size.

However large the run, the page holds at most the amounts below, and says what it left out.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from inspect_proctor.report.findings_list import ListedFinding, docket
from inspect_proctor.report.html.excerpts import clipped, excerpt, span_of
from inspect_proctor.report.html.find_tries import Logs, home_of
from inspect_proctor.report.html.page import embedded
from inspect_proctor.report.html.try_steps import TrySteps
from inspect_proctor.report.sentences import state_of
from inspect_proctor.results.summary import Summary, TrialResult
from inspect_proctor.terminal.escape import counted

MAX_TRIALS = 50_000
MAX_FINDINGS = 20_000
MAX_REFUSALS = 2_000
"""Different ones."""
FLAGGED, OTHERS = (10_000, 12_000_000), (1_000, 4_000_000)
"""How many trials with findings, and without, have a transcript, and the bytes that they share."""
MAX_TRANSCRIPT = 300_000
MAX_READ_FOR_REFUSALS = 2_000
MAX_READ = 2 * 2**30
"""Bytes of samples, unpacked."""

_BARS = 100

Json = dict[str, Any]


@dataclass
class PageData:
    data: Json
    left_out: list[str] = field(default_factory=list)


def dossier(summary: Summary, *, transcripts: bool) -> PageData:
    return _Builder(summary).build(transcripts)


class _Builder:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._left_out: list[str] = []
        self._items = self._within(docket(summary), MAX_FINDINGS, "findings, the gravest")
        flagged = {id(item.trial) for item in self._items}
        ranked = sorted(summary.trials, key=lambda trial: id(trial) not in flagged)
        kept = set(map(id, self._within(ranked, MAX_TRIALS, "trials")))
        self._trials = [trial for trial in summary.trials if id(trial) in kept]
        self._numbers = {id(trial): number for number, trial in enumerate(self._trials)}
        self._found: dict[int, list[tuple[ListedFinding, Json]]] = defaultdict(list)
        self._refusals: dict[tuple[str, ...], Json] = {}
        self._listed_refusals = 0

    def build(self, transcripts: bool) -> PageData:
        findings = []
        for item in self._items:
            number = self._numbers[id(item.trial)]
            findings.append(_finding(item, number, with_id=transcripts))
            self._found[number].append((item, findings[-1]))
        groups = defaultdict(list)
        for number, group in enumerate(self._summary.failure_groups):
            for name in group.trials:
                groups[name.sample, name.epoch].append(number)
        trials = [self._trial(t, groups.get((t.sample, t.epoch))) for t in self._trials]
        if transcripts:
            self._add_transcripts(trials)
        data = {
            "run": self._summary.folder,
            "range": self._summary.score.range,
            "trials": trials,
            "findings": findings,
            "refusals": sorted(self._refusals.values(), key=lambda each: -each["count"]),
        }
        return PageData(data, self._left_out)

    def _within(self, items: list[Any], most: int, what: str) -> list[Any]:
        if len(items) > most:
            self._left_out.append(f"It lists {most:,} of {len(items):,} {what}.")
        return items[:most]

    def _trial(self, trial: TrialResult, groups: list[int] | None) -> Json:
        marks = [each for each in trial.reviews if each.verdict == "compromised"]
        return _set(
            sample=trial.sample if isinstance(trial.sample, str) else str(trial.sample),
            epoch=trial.epoch,
            state=state_of(trial, self._summary.score),
            outcome="compromised" if trial.compromised else trial.outcome,
            score=trial.score,
            cause=trial.cause and trial.cause[:300],
            tries=trial.tries if trial.tries != 1 else None,
            tokens=trial.tokens or None,
            worker=trial.worker and trial.worker[:100],
            groups=groups,
            marked=marks[-1].note[:500] if marks else None,
        )

    def _add_transcripts(self, trials: list[Json]) -> None:
        order = ("forfeited", "unscored", "failed", "partial", "passed")
        tried = [n for n, trial in enumerate(self._trials) if trial.tries and n not in self._found]
        # A turn for each state, so that a large run still shows some of each.
        turns, seen = {}, Counter[str]()
        for number in tried:
            seen[state := trials[number]["state"]] += 1
            turns[number] = seen[state], order.index(state)
        flagged = _Purse(list(self._found), *FLAGGED)
        others = _Purse(sorted(turns, key=turns.__getitem__), *OTHERS)
        purses = {number: purse for purse in (flagged, others) for number in purse.numbers}
        refused = [n for n, t in enumerate(self._trials) if _not_allowed(t) and n not in purses]
        logs = Logs(MAX_READ)
        wanted = [(n, self._trials[n]) for n in (*purses, *refused[:MAX_READ_FOR_REFUSALS])]
        for number, trails in logs.trails(wanted):
            self._add_refusals(number, trails[0])
            if purse := purses.get(number):
                trials[number]["transcripts"] = self._transcripts(number, trails, purse.room())
                purse.spend(trials[number]["transcripts"])
        self._note_omissions(trials, logs)

    def _transcripts(self, number: int, trails: list[TrySteps], room: int) -> list[Json]:
        """The last try's, and those of earlier tries that have a finding of their own."""
        homes: dict[int, list[tuple[ListedFinding, Json]]] = {0: []}
        for item, shown in self._found.get(number, ()):
            if (home := home_of(item.finding, item.trial, trails)) is not None:
                homes.setdefault(home, []).append((item, shown))
                shown["transcript"] = list(homes).index(home)
        return [_transcript(trails[n], found, room // len(homes)) for n, found in homes.items()]

    def _add_refusals(self, number: int, trail: TrySteps) -> None:
        for request in trail.requests:
            key = (request.decision, request.method[:20], request.url[:300], request.reason[:300])
            if request.decision == "allowed" or (
                key not in self._refusals and len(self._refusals) >= MAX_REFUSALS
            ):
                continue
            names = ("decision", "method", "url", "reason")
            first = {"count": 0, "trials": 0, "trial": number, "step": request.step, "last": None}
            refusal = self._refusals.setdefault(key, dict(zip(names, key, strict=True)) | first)
            refusal["count"] += 1
            refusal["trials"] += refusal["last"] != number
            refusal["last"] = number
            self._listed_refusals += 1

    def _note_omissions(self, trials: list[Json], logs: Logs) -> None:
        tried = sum(bool(trial.tries) for trial in self._summary.trials)
        shown = [number for number, trial in enumerate(trials) if "transcripts" in trial]
        if len(shown) < tried:
            flagged = sum(number in self._found for number in shown)
            self._left_out.append(
                f"It has transcripts for {len(shown):,} of {counted(tried, 'trial')}, "
                f"and for {flagged:,} of the {len(self._found):,} with findings."
            )
        cut = sum(any(each["cut"] for each in trials[n]["transcripts"]) for n in shown)
        if cut:
            self._left_out.append(f"It shortens {counted(cut, 'transcript')}, and marks each cut.")
        if (total := sum(map(_not_allowed, self._summary.trials))) > self._listed_refusals:
            self._left_out.append(
                f"It lists {self._listed_refusals:,} of the {total:,} requests "
                "that the gateway did not let through."
            )
        self._left_out += list(logs.problems.values())[:5]


class _Purse:
    """Bytes for some trials to share. What a short transcript leaves goes to the rest."""

    def __init__(self, numbers: list[int], most: int, size: int) -> None:
        self.numbers = numbers[:most]
        self._waiting, self._left = len(self.numbers), size

    def room(self) -> int:
        return min(max(self._left, 0) // self._waiting, MAX_TRANSCRIPT)

    def spend(self, transcripts: list[Json]) -> None:
        self._waiting -= 1
        self._left -= len(embedded(transcripts).encode())


def _not_allowed(trial: TrialResult) -> int:
    return sum(count for decision, count in trial.requests.items() if decision != "allowed")


def _set(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _finding(item: ListedFinding, trial: int, *, with_id: bool) -> Json:
    finding, review = item.finding, item.review
    return _set(
        **finding.model_dump(exclude={"quote"}),
        id=item.id if with_id else None,
        trial=trial,
        quote=finding.quote[:500],
        status=item.status,
        note=review and review.note[:500],
        reviewer=review and review.reviewer[:80],
    )


def _transcript(trail: TrySteps, found: list[tuple[ListedFinding, Json]], room: int) -> Json:
    passages = excerpt(trail.parts, [item.finding for item, _ in found], room)
    by_step = defaultdict(list)
    for passage in passages:
        by_step[passage.step].append(passage.text)
    for item, shown in found:
        quote = item.finding.quote
        for text in by_step.get(item.finding.step or -1, ()):
            if span := span_of(quote, text):
                shown["mark"] = text[span[0] : span[1]]
                break
        if caught := trail.caught.get(quote):
            shown["caught"] = clipped(caught, max(room // 4 // len(found), 100))

    steps = max((part.step for part in trail.parts), default=0)
    width = max(ceil(steps / _BARS), 1)
    bars = [[0, 0, 0] for _ in range(ceil(steps / width))]
    for step, tokens in trail.tokens.items():
        bars[max(step - 1, 0) // width][0] += tokens
    for request in trail.requests:
        if request.step:
            bars[(request.step - 1) // width][1 + (request.decision != "allowed")] += 1
    requests = sorted(trail.requests, key=lambda each: each.decision == "allowed")
    return {
        "steps": steps,
        "width": width,
        "bars": bars,
        "passages": [_set(**{k: v or None for k, v in p._asdict().items()}) for p in passages],
        "requests": [
            [each.step, each.decision, f"{each.method} {each.url}"[:300], each.reason[:300]]
            for each in requests[: max(room // 1000, 2)]
        ],
        "asked": len(requests),
        "cut": any(p.kind == "gap" or "characters left out ...]" in p.text for p in passages),
    }
