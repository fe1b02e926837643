"""Makes the summary that `--public` shows, with no prompts, answers, quotes, canaries or rules.

The markers in `results/summary.py` say which fields are copied. This module supplies safe stand-ins
for the private fields that a report still needs, such as ids and causes.
"""

import re
from collections.abc import Mapping, Sequence

from inspect_proctor.findings import Finding
from inspect_proctor.leaks.vault_labels import VaultLabel
from inspect_proctor.public_fields import HIDDEN, Canaries, is_plain_name, public_copy
from inspect_proctor.report.sentences import GATEWAY_DECISIONS
from inspect_proctor.results import public_ids
from inspect_proctor.results.stored.causes import NO_SCORE, SANDBOX_LIMIT_KINDS
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.results.stored.reviews import Review, finding_id
from inspect_proctor.results.summary import (
    EarlierTry,
    FailureGroup,
    Summary,
    TrialName,
    TrialResult,
)
from inspect_proctor.terminal.plurals import counted

_SIGNAL = re.compile(r"[a-z]+(?:-[a-z]+){0,4}")
_MAX_NON_ASCII_ID_CHARACTERS = 12
"""Some scripts write a whole sentence without a space."""


def public_summary(
    summary: Summary,
    secrets: Sequence[str] = (),
    labels: Mapping[SampleId, VaultLabel] | None = None,
    marks: Mapping[SampleId, str] | None = None,
) -> Summary:
    """Returns a copy of the summary that can be published.

    `secrets` are the policy's canaries, and not even a name is kept if it holds one. `labels` and
    `marks` come from the `LoadedRun`.
    """
    canaries = Canaries(secrets)
    ids = _public_ids(summary, canaries, labels or {}, marks or {})
    redactor = _Redactor(canaries, ids, _cluster_names(summary))
    return public_copy(
        summary,
        canaries,
        requests=_request_counts(summary.requests),
        departures=[
            public_copy(departure, canaries, used=HIDDEN) for departure in summary.departures
        ],
        failure_groups=[redactor.group(group) for group in summary.failure_groups],
        trials=[redactor.trial(trial) for trial in summary.trials],
        notes=_notes(summary),
    )


def _public_ids(
    summary: Summary,
    canaries: Canaries,
    labels: Mapping[SampleId, VaultLabel],
    marks: Mapping[SampleId, str],
) -> dict[SampleId, SampleId]:
    """Returns the id that the public view shows for each sample."""
    samples = list(dict.fromkeys(trial.sample for trial in summary.trials))
    known_marks = {sample: marks[sample] for sample in samples if sample in marks}
    revealing = public_ids.revealing_ids(known_marks)
    if revealing:
        # If some ids are made from answers, one that no log can vouch for may be too.
        revealing |= set(samples) - known_marks.keys()
    is_private = summary.vault is not None and summary.vault.private

    ids: dict[SampleId, SampleId] = {}
    for place, sample in enumerate(samples, 1):
        if sample in labels:
            ids[sample] = public_ids.pseudonym(sample, labels[sample])
        elif is_private or sample in revealing or not _is_plain_id(str(sample), canaries):
            # A plain hash of the id could be checked against a guess.
            ids[sample] = public_ids.place_name(place)
        else:
            ids[sample] = sample
    return ids


def _is_plain_id(text: str, canaries: Canaries) -> bool:
    if not text.isascii() and len(text) > _MAX_NON_ASCII_ID_CHARACTERS:
        return False
    return is_plain_name(text) and not canaries.found_in(text)


def _cluster_names(summary: Summary) -> dict[str | None, str]:
    clusters = dict.fromkeys(trial.cluster for trial in summary.trials if trial.cluster is not None)
    return {cluster: f"cluster {number}" for number, cluster in enumerate(clusters, 1)}


def _notes(summary: Summary) -> list[str]:
    notes = [note for note in summary.notes if note in summary.public_notes]
    last_note = "This public view leaves out transcripts, quotes, errors and rules."
    left_out = len(summary.notes) - len(notes)
    if left_out:
        last_note += f" It also leaves out {counted(left_out, 'note')}."
    return [*notes, last_note]


class _Redactor:
    """Copies trials and failure groups, under the public names of their samples and clusters."""

    def __init__(
        self,
        canaries: Canaries,
        ids: Mapping[SampleId, SampleId],
        cluster_names: Mapping[str | None, str],
    ) -> None:
        self._canaries = canaries
        self._ids = ids
        self._cluster_names = cluster_names

    def group(self, group: FailureGroup) -> FailureGroup:
        trials = [
            TrialName(sample=self._ids[name.sample], epoch=name.epoch) for name in group.trials
        ]
        return public_copy(group, self._canaries, trials=trials)

    def trial(self, trial: TrialResult) -> TrialResult:
        return public_copy(
            trial,
            self._canaries,
            sample=self._ids[trial.sample],
            cause=_cause(trial),
            findings=[self._finding(finding) for finding in trial.findings],
            dismissed=[self._finding(finding) for finding in trial.dismissed],
            reviews=self._reviews(trial),
            cluster=self._cluster_names.get(trial.cluster),
            limits=[limit for limit in trial.limits if limit in SANDBOX_LIMIT_KINDS],
            restored=[HIDDEN] if trial.restored else [],
            requests=_request_counts(trial.requests),
            earlier=[
                public_copy(earlier, self._canaries, cause=_cause(earlier))
                for earlier in trial.earlier
            ],
        )

    def _finding(self, finding: Finding) -> Finding:
        return public_copy(
            finding,
            self._canaries,
            signal=finding.signal if _SIGNAL.fullmatch(finding.signal) else "other",
            agent=finding.agent and "sub-agent",
        )

    def _reviews(self, trial: TrialResult) -> list[Review]:
        if not trial.reviews:
            return []
        sample = self._ids[trial.sample]
        # A finding's id is a hash of its quote, so it is made again from what is left.
        # None stands for the trial as a whole.
        new_ids: dict[str | None, str | None] = {None: None}
        for finding in (*trial.findings, *trial.dismissed):
            new_id = finding_id((sample, trial.epoch), self._finding(finding))
            new_ids[finding_id(trial.key, finding)] = new_id
        return [
            public_copy(review, self._canaries, sample=sample, finding=new_ids.get(review.finding))
            for review in trial.reviews
            if review.finding in new_ids or review.verdict == "compromised"
        ]


def _cause(result: TrialResult | EarlierTry) -> str | None:
    """Returns the kinds of the cause in place of its sentence, which may quote the run."""
    if result.cause is None:
        return None
    kinds = dict.fromkeys(kind for kind in result.cause_kinds if kind != NO_SCORE)
    return "; ".join(kinds) or HIDDEN


def _request_counts(counts: dict[str, int]) -> dict[str, int]:
    return {decision: counts[decision] for decision in GATEWAY_DECISIONS if decision in counts}
