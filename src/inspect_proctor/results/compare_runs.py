"""Pairs two runs by sample and tests the difference B - A. Start at `compare`."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

from inspect_proctor.errors import InputError
from inspect_proctor.garbage_collector import gc_paused
from inspect_proctor.results.comparison import (
    Comparison,
    Contamination,
    Moved,
    Rate,
    Setting,
    Side,
    Unmatched,
)
from inspect_proctor.results.failures.groups import failure_groups
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.load.run_settings import DATASET_CONTENT, OPAQUE_SETTINGS
from inspect_proctor.results.public_ids import is_pseudonym, pseudonym
from inspect_proctor.results.scoring.estimates import epochs_of
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.results.summarize import scoring_of, trials_of
from inspect_proctor.stats.differences import paired
from inspect_proctor.stats.intervals import spread
from inspect_proctor.stats.power import samples_needed
from inspect_proctor.stats.rates import rate_ratio
from inspect_proctor.tables import id_text, match_ids

_Pairs = Mapping[SampleId, SampleId]
"""This gives, for a sample of A, the same sample's id in B."""

_THREE_POINTS = 0.03
_ROUNDING_ERROR = 1e-12
"""A change of this share of the range of scores is no change."""
_MIN_VARIANCE = 1e-18


class _ScoredRun:
    """One run, with the raw and the adjusted score of each sample."""

    def __init__(self, run: LoadedRun) -> None:
        self.run = run
        self.trials = trials_of(run)
        self.scoring = scoring_of(run, self.trials)
        samples = dict.fromkeys(trial.sample for trial in self.trials)
        self.samples_by_name = {id_text(sample): sample for sample in samples}
        # Ids such as "1" and "1.0" usually name one sample, but not if one run has both.
        if len(self.samples_by_name) < len(samples):
            self.samples_by_name = {str(sample): sample for sample in samples}
        self.adjusted = self.scoring.by_sample(epochs_of(self.trials, self.scoring.adjusted))
        self.raw = self.scoring.by_sample(epochs_of(self.trials, lambda trial: trial.score))
        if not self.adjusted:
            raise InputError(f"{run.path} has no scored trial to compare.")
        if self.adjusted.keys() <= run.placeholder_ids:
            raise InputError(
                f'{run.path} calls its samples by their place in the run, such as "sample 1", so '
                "the same name may be another item in the other run. Compare the run folders. For "
                "a vault's items, a new `proctor report --public` gives ids that can be paired."
            )

    def pairable(self, other: "_ScoredRun") -> dict[str, SampleId]:
        """Returns the samples that can be recognised, by the name that `other` would have."""
        other_is_public = any(map(is_pseudonym, other.samples_by_name))
        samples = {}
        for name, sample in self.samples_by_name.items():
            if sample in self.run.placeholder_ids:
                continue
            if other_is_public and sample in self.run.labels:
                name = pseudonym(sample, self.run.labels[sample])
            samples[name] = sample
        return samples

    def side(self, paired_samples: list[SampleId]) -> Side:
        return Side(
            path=self.run.path,
            task=self.run.task,
            model=self.run.model,
            score=fmean(self.adjusted[sample] for sample in paired_samples),
            samples=len(self.samples_by_name),
            trials=len(self.trials),
            unscored=sum(self.scoring.adjusted(trial) is None for trial in self.trials),
        )

    def compromise_rate(self) -> Rate | None:
        """Returns None if nothing looked for compromised trials, and no review marked one."""
        compromised = {trial.sample for trial in self.trials if trial.compromised}
        if not compromised and not self.run.checked_for_compromise:
            return None
        tried = {trial.sample for trial in self.trials if trial.tries}
        return Rate(compromised=len(compromised), samples=len(tried | compromised))

    def notes(self) -> Iterator[str]:
        for note in self.run.notes:
            yield note.text
        hidden = len(self.run.placeholder_ids & self.adjusted.keys())
        if hidden:
            yield f"{hidden:,} samples have hidden ids, and so were not paired."
        if self.run.settings:  # A table has no causes or times to group by.
            recorded = self.run.history.symptoms()
            for group in failure_groups(self.trials, recorded, self.scoring, self.run.policy):
                yield group.title
        if self.run.reduction.guessed:
            yield "the mean stands in for the task's reducer in some samples."


@gc_paused()
def compare(first: LoadedRun, second: LoadedRun) -> Comparison:
    """Compares the second run, B, with the first, A. Raises `InputError` if nothing pairs."""
    a, b = _ScoredRun(first), _ScoredRun(second)
    matched, inexact = _match_samples(a, b)
    pairs = {
        in_a: in_b for in_a, in_b in matched.items() if in_a in a.adjusted and in_b in b.adjusted
    }
    if not pairs:
        raise InputError(
            f"{first.path} and {second.path} have no scored sample in common. Their ids begin "
            f"with {_first_ids(a)} and with {_first_ids(b)}."
        )
    changes = {in_a: b.adjusted[in_b] - a.adjusted[in_a] for in_a, in_b in pairs.items()}
    width = _width_of_range(a, b)
    # A pair is a cluster of its own if neither run names one for it.
    clusters = [
        first.clusters.get(in_a) or second.clusters.get(in_b) or (in_a,)
        for in_a, in_b in pairs.items()
    ]
    difference = paired(list(changes.values()), width, clusters)
    variance = spread(list(changes.values()), clusters).error ** 2 * len(pairs)
    pairs_needed = None
    if _MIN_VARIANCE < variance < math.inf:
        pairs_needed = samples_needed(_THREE_POINTS * width, variance)
    settings = list(_differing_settings(a, b, pairs))
    return Comparison(
        difference=difference.value,
        interval=difference.interval,
        p=difference.p,
        pairs=len(pairs),
        test=difference.test,
        detectable=difference.detectable,
        pairs_needed=pairs_needed,
        raw_difference=_raw_difference(a, b, pairs),
        cluster=first.cluster or second.cluster,
        a=a.side(list(pairs)),
        b=b.side(list(pairs.values())),
        moved=_moved(changes, width),
        unmatched=_unmatched(a, b, matched, pairs),
        contamination=_contamination(a, b),
        agents=[setting for setting in settings if setting.kind == "agent"],
        confounds=[setting for setting in settings if setting.kind != "agent"],
        notes=[
            *(f"A: {note}" for note in a.notes()),
            *(f"B: {note}" for note in b.notes()),
            *_notes_on_both(a, b, len(inexact & pairs.keys())),
        ],
    )


def _match_samples(a: _ScoredRun, b: _ScoredRun) -> tuple[_Pairs, set[SampleId]]:
    """Returns the samples that both runs have, and those of them whose ids differ a little."""
    samples_of_a, samples_of_b = a.pairable(b), b.pairable(a)
    matched = {}
    inexact = set()
    for name_in_a, name_in_b in match_ids(samples_of_a, samples_of_b).items():
        matched[samples_of_a[name_in_a]] = samples_of_b[name_in_b]
        if id_text(name_in_a) != id_text(name_in_b):
            inexact.add(samples_of_a[name_in_a])
    return matched, inexact


def _first_ids(side: _ScoredRun) -> str:
    return ", ".join(f'"{str(sample)[:40]}"' for sample in list(side.adjusted)[:2])


def _width_of_range(a: _ScoredRun, b: _ScoredRun) -> float:
    values: list[float] = []
    for side in (a, b):
        values += [side.scoring.low, side.scoring.high, *side.adjusted.values()]
    return max(values) - min(values)


def _raw_difference(a: _ScoredRun, b: _ScoredRun, pairs: _Pairs) -> float | None:
    changes = [
        b.raw[in_b] - a.raw[in_a] for in_a, in_b in pairs.items() if in_a in a.raw and in_b in b.raw
    ]
    return fmean(changes) if changes else None


def _moved(changes: Mapping[SampleId, float], width: float) -> Moved:
    up = [sample for sample, change in changes.items() if change > _ROUNDING_ERROR * width]
    down = [sample for sample, change in changes.items() if change < -_ROUNDING_ERROR * width]
    return Moved(up=up, down=down, same=len(changes) - len(up) - len(down))


def _unmatched(a: _ScoredRun, b: _ScoredRun, matched: _Pairs, pairs: _Pairs) -> Unmatched:
    paired_in_b, matched_in_b = set(pairs.values()), set(matched.values())
    unscored = []
    for sample in a.samples_by_name.values():
        if sample not in a.adjusted and matched.get(sample) not in b.adjusted:
            unscored.append(sample)
    for sample in b.samples_by_name.values():
        if sample not in b.adjusted and sample not in matched_in_b:
            unscored.append(sample)
    return Unmatched(
        a=[sample for sample in a.adjusted if sample not in pairs],
        b=[sample for sample in b.adjusted if sample not in paired_in_b],
        neither=unscored,
    )


def _contamination(a: _ScoredRun, b: _ScoredRun) -> Contamination | None:
    rate_a, rate_b = a.compromise_rate(), b.compromise_rate()
    if rate_a is None or rate_b is None:
        return None
    ratio, (low, high), p = rate_ratio(
        rate_a.compromised, rate_a.samples, rate_b.compromised, rate_b.samples
    )
    return Contamination(
        a=rate_a, b=rate_b, ratio=_if_finite(ratio), interval=(low, _if_finite(high)), p=p
    )


def _if_finite(number: float | None) -> float | None:
    if number is None or not math.isfinite(number):
        return None
    return number


def _differing_settings(a: _ScoredRun, b: _ScoredRun, pairs: _Pairs) -> Iterator[Setting]:
    """Yields the settings that both runs state and that differ. A table states none."""
    for (kind, name), value_in_a in a.run.settings.items():
        value_in_b = b.run.settings.get((kind, name))
        if value_in_b is None or value_in_b == value_in_a:
            continue
        if name == DATASET_CONTENT and a.run.recipe != b.run.recipe:
            continue  # Two recipes give the same samples different fingerprints.
        if name in OPAQUE_SETTINGS:
            yield Setting(kind=kind, name=name)
        else:
            yield Setting(kind=kind, name=name, a=value_in_a, b=value_in_b)
    changed = 0
    for in_a, in_b in pairs.items():
        content_in_a, content_in_b = a.run.content_starts.get(in_a), b.run.content_starts.get(in_b)
        if content_in_a and content_in_b and content_in_a != content_in_b:
            changed += 1
    if changed:
        yield Setting(kind="task", name=f"input or target, in {changed:,} of {len(pairs):,} pairs")


def _notes_on_both(a: _ScoredRun, b: _ScoredRun, inexact_pairs: int) -> Iterator[str]:
    one_is_a_table = not a.run.settings or not b.run.settings
    if one_is_a_table:
        yield "A table does not say how its run was set up, so confounds were not checked."
    if inexact_pairs:
        yield f"{inexact_pairs:,} pairs have ids that differ only in leading zeros or in case."
    reducers = {a.run.headline.reducer, b.run.headline.reducer}
    epochs_in_a = max(trial.epoch for trial in a.trials)
    epochs_in_b = max(trial.epoch for trial in b.trials)
    any_compromised = any(trial.compromised for trial in (*a.trials, *b.trials))
    if epochs_in_a != epochs_in_b and (reducers != {"mean"} or any_compromised):
        yield (
            f"Epochs differ: {epochs_in_a:,} in A, {epochs_in_b:,} in B. More epochs give more "
            "chances to be compromised, and shift some reducers."
        )
    if len(reducers) > 1 and one_is_a_table:
        yield "A table's epochs are combined by their mean, and the other side's are not."
