"""A summary that can be published: no prompts, answers, quotes, canaries or rules.

Only what is named here is copied, so a field that is added to a summary stays out until it has
been judged. Causes, errors, paths, addresses and notes can all quote a task, and none is copied.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from pydantic import BaseModel

from inspect_proctor.findings import Finding
from inspect_proctor.leaks.vault_labels import VaultLabel
from inspect_proctor.report.sentences import DECISIONS
from inspect_proctor.results import public_ids
from inspect_proctor.results.load.try_outcome import WORKER_LOST
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.results.stored.reviews import Review, finding_id
from inspect_proctor.results.summary import FailureGroup, Scores, Summary, TrialName, TrialResult
from inspect_proctor.terminal.escape import counted

HIDDEN = "(left out)"

_Model = TypeVar("_Model", bound=BaseModel)

_NAME = re.compile(r"[\w.:/@+=#,()\[\]-]{1,120}")
_SIGNAL = re.compile(r"[a-z]+(?:-[a-z]+){0,4}")
_LIMIT = re.compile(
    r"(?:^|; )((?:token|time|working|message|turn|cost|context|operator|request|download"
    r"|tool call|memory|disk|process) limit)\b"
)
_PLAIN_NOTES = (
    *("The evaluation ", "The records of ", "Some logs cannot", "This log is only"),
    *("Scores fell outside", "The task's own early stopping", "The task's reducer gives no value"),
    *("Inspect's own headline is", "The detector could not read", "With only "),
    *("The journal lacks", "Reviews name trials"),
)
"""How the notes begin that hold only numbers besides their own words."""
_PLAIN_CAUSES = ("not started", "the run ended first")
_RESOURCES = ("memory", "disk", "processes")


def public(
    summary: Summary,
    secrets: Sequence[str] = (),
    labels: Mapping[SampleId, VaultLabel] | None = None,
    marks: Mapping[SampleId, str] | None = None,
) -> Summary:
    """`secrets` are the policy's canaries. Not even a name is kept if it holds one.

    `labels` and `marks` are those of the `Run`.
    """
    samples = list(dict.fromkeys(trial.sample for trial in summary.trials))
    known = {sample: marks[sample] for sample in samples if marks and sample in marks}
    revealing = public_ids.revealing_ids(known)
    if revealing:
        # Where some ids are made from answers, one that no log can vouch for may be too.
        revealing |= set(samples) - known.keys()
    return _Censor(summary, secrets, labels or {}, revealing).summary()


def _only(model: _Model, kept: str, /, **replaced: object) -> _Model:
    return type(model)(**{name: getattr(model, name) for name in kept.split()}, **replaced)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


class _Censor:
    def __init__(
        self,
        summary: Summary,
        secrets: Sequence[str],
        labels: Mapping[SampleId, VaultLabel],
        revealing: Collection[SampleId],
    ) -> None:
        self._whole = summary
        self._secrets = list(filter(None, map(_letters, secrets)))
        private = summary.vault and summary.vault.private
        self._ids: dict[SampleId, SampleId] = {}
        for place, sample in enumerate(dict.fromkeys(x.sample for x in summary.trials), 1):
            if sample in labels:
                self._ids[sample] = public_ids.pseudonym(sample, labels[sample])
            elif private or sample in revealing or not self._is_id(str(sample)):
                # A plain hash of the id could be checked against a guess.
                self._ids[sample] = public_ids.place_name(place)
            else:
                self._ids[sample] = sample
        clusters = dict.fromkeys(x.cluster for x in summary.trials if x.cluster is not None)
        self._clusters = {name: f"cluster {number}" for number, name in enumerate(clusters, 1)}

    def summary(self) -> Summary:
        whole = self._whole
        notes = [note for note in whole.notes if note.startswith(_PLAIN_NOTES)]
        dropped = len(whole.notes) - len(notes)
        more = f" It also leaves out {counted(dropped, 'note')}." if dropped else ""
        notes.append(f"This public view leaves out transcripts, quotes, errors and rules.{more}")
        return _only(
            whole,
            "format outcomes reasoning sealed created epochs passes finding_counts awareness",
            drift=whole.drift and _only(whole.drift, "found p change first_half second_half title"),
            task=self._name(whole.task),
            model=self._name(whole.model),
            folder="",
            versions={name: self._name(each) for name, each in whole.versions.items()},
            score=self._score(whole.score),
            other_scores=[self._score(each) for each in whole.other_scores],
            requests=_requests(whole.requests),
            guarantees=[_only(each, "name status", detail="") for each in whole.guarantees],
            departures=[_only(each, "name", own=None, used=HIDDEN) for each in whole.departures],
            failure_groups=[self._group(each) for each in whole.failure_groups],
            trials=[self._trial(each) for each in whole.trials],
            notes=notes,
            vault=whole.vault
            and _only(
                whole.vault,
                "private splits gaps recalled",
                draws=[_only(each, "vault release commitment") for each in whole.vault.draws],
            ),
        )

    def _is_id(self, text: str) -> bool:
        # Some scripts write a whole sentence without a space.
        return self._is_name(text) and (text.isascii() or len(text) <= 12)

    def _is_name(self, text: str) -> bool:
        holds_secret = self._secrets and any(map(_letters(text).__contains__, self._secrets))
        return bool(_NAME.fullmatch(text)) and not holds_secret

    def _name(self, text: str | None) -> str | None:
        """For what the task's author named, which may be a few words."""
        if not text or (text.count(" ") < 6 and self._is_name(text.replace(" ", "_"))):
            return text
        return HIDDEN

    def _score(self, score: Scores) -> Scores:
        return _only(
            score,
            "raw adjusted interval bounds samples range clusters effective_sample_size",
            scorer=self._name(score.scorer),
            key=self._name(score.key),
            reducer=self._name(score.reducer),
            cluster=self._name(score.cluster),
        )

    def _group(self, group: FailureGroup) -> FailureGroup:
        return _only(
            group,
            "cause title samples failed counted rerun started ended p "
            "score_with score_without interval_without effective_sample_size",
            detail=None,
            trials=[TrialName(sample=self._ids[t.sample], epoch=t.epoch) for t in group.trials],
        )

    def _trial(self, trial: TrialResult) -> TrialResult:
        sample = self._ids[trial.sample]
        # A finding's id is a hash of its quote, so it is made again from what is left.
        ids: dict[str | None, str | None] = {None: None}
        for finding in (*trial.findings, *trial.dismissed) if trial.reviews else ():
            shown = finding_id((sample, trial.epoch), _finding(finding))
            ids[finding_id((trial.sample, trial.epoch), finding)] = shown
        reviews: list[Review] = [
            _only(each, "time epoch verdict", sample=sample, finding=ids.get(each.finding))
            for each in trial.reviews
            if each.finding in ids or each.verdict == "compromised"
        ]
        return _only(
            trial,
            "epoch tries outcome score compromised refused_calls reasoning_visible "
            "started ended tokens",
            sample=sample,
            cause=_cause(trial.cause),
            findings=[_finding(each) for each in trial.findings],
            dismissed=[_finding(each) for each in trial.dismissed],
            reviews=reviews,
            cluster=None if trial.cluster is None else self._clusters[trial.cluster],
            clean_start=None,
            limits=[each for each in trial.limits if each in _RESOURCES],
            restored=[HIDDEN] if trial.restored else [],
            requests=_requests(trial.requests),
            earlier=[
                _only(e, "outcome score started ended", cause=_cause(e.cause), log=None, uuid=None)
                for e in trial.earlier
            ],
        )


def _finding(finding: Finding) -> Finding:
    return _only(
        finding,
        "kind blocked step",
        signal=finding.signal if _SIGNAL.fullmatch(finding.signal) else "other",
        agent=finding.agent and "sub-agent",
        quote="",
    )


def _cause(cause: str | None) -> str | None:
    if cause is None or cause in _PLAIN_CAUSES:
        return cause
    if cause.startswith(WORKER_LOST):
        return WORKER_LOST
    return "; ".join(dict.fromkeys(_LIMIT.findall(cause))) or HIDDEN


def _requests(counts: dict[str, int]) -> dict[str, int]:
    return {decision: counts[decision] for decision in DECISIONS if decision in counts}
