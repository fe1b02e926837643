"""Two runs, paired by sample. Every difference is B less A. The JSON is public."""

from collections.abc import Iterator, Mapping
from math import inf, isfinite
from statistics import fmean

from pydantic import BaseModel

from inspect_proctor.errors import InputError
from inspect_proctor.results.failures.groups import failure_groups
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.load.pause_gc import in_bulk
from inspect_proctor.results.load.run_settings import UNSHOWN
from inspect_proctor.results.public_ids import is_pseudonym, pseudonym
from inspect_proctor.results.scoring.estimates import epochs_of
from inspect_proctor.results.stored.records import FORMAT, SampleId
from inspect_proctor.results.summarize import scoring_of, trials_of
from inspect_proctor.stats.differences import Test, paired
from inspect_proctor.stats.intervals import spread
from inspect_proctor.stats.power import samples_needed
from inspect_proctor.stats.rates import rate_ratio
from inspect_proctor.tables import id_text, match_ids


class Side(BaseModel):
    path: str
    task: str
    model: str
    score: float
    """Adjusted, over the paired samples alone."""
    samples: int
    trials: int
    unscored: int
    """Trials."""


class Moved(BaseModel):
    up: list[SampleId]
    down: list[SampleId]
    same: int


class Unmatched(BaseModel):
    """Samples that have a score on one side alone."""

    a: list[SampleId]
    b: list[SampleId]
    neither: list[SampleId]
    """Those that were to run, and have no score at all."""


class Rate(BaseModel):
    compromised: int
    samples: int


class Contamination(BaseModel):
    """Samples with a compromised trial, of those that were tried."""

    a: Rate
    b: Rate
    ratio: float | None
    """B's rate over A's. None where A has none."""
    interval: tuple[float, float | None]
    """None is no upper end."""
    p: float


class Setting(BaseModel):
    kind: str
    name: str
    a: str | None = None
    """None where only the fact of a difference is told."""
    b: str | None = None


class Comparison(BaseModel):
    format: int = FORMAT
    difference: float
    interval: tuple[float, float]
    p: float
    pairs: int
    test: Test
    detectable: float | None
    """The smallest true difference that such data would show 80% of the time."""
    pairs_needed: int | None
    """To detect three points, which are 3% of the range of scores."""
    raw_difference: float | None
    cluster: str | None
    a: Side
    b: Side
    moved: Moved
    unmatched: Unmatched
    contamination: Contamination | None
    """None unless both sides looked for it."""
    agents: list[Setting]
    """How the agents differ, which is as a rule what is being compared."""
    confounds: list[Setting]
    """What else differs, and could be behind the difference."""
    notes: list[str]


class _Scored:
    """One side's scores, by the text of each sample's id."""

    def __init__(self, run: LoadedRun) -> None:
        self.run = run
        self.trials = trials_of(run)
        self.scoring = scoring = scoring_of(run, self.trials)
        samples = dict.fromkeys(trial.sample for trial in self.trials)
        self.ids = {id_text(sample): sample for sample in samples}
        if len(self.ids) < len(samples):  # Such as "1" and "1.0", which then are two samples.
            self.ids = {str(sample): sample for sample in samples}
        self.adjusted = scoring.by_sample(epochs_of(self.trials, scoring.adjusted))
        self.raw = scoring.by_sample(epochs_of(self.trials, lambda trial: trial.score))
        if not self.adjusted:
            raise InputError(f"{run.path} has no scored trial to compare.")
        if self.adjusted.keys() <= run.places:
            raise InputError(
                f'{run.path} calls its samples by their place in the run, such as "sample 1", so '
                "the same name may be another item in the other run. Compare the run folders. For "
                "a vault's items, a new `proctor report --public` gives ids that can be paired."
            )

    def pairable(self, other: "_Scored") -> dict[str, SampleId]:
        """Returns the samples that can be known again, by the name that `other` would have."""
        labels = self.run.labels if any(map(is_pseudonym, other.ids)) else {}
        return {
            pseudonym(sample, labels[sample]) if sample in labels else name: sample
            for name, sample in self.ids.items()
            if sample not in self.run.places
        }

    def side(self, samples: list[SampleId]) -> Side:
        return Side(
            path=self.run.path,
            task=self.run.task,
            model=self.run.model,
            score=fmean(self.adjusted[sample] for sample in samples),
            samples=len(self.ids),
            trials=len(self.trials),
            unscored=sum(self.scoring.adjusted(trial) is None for trial in self.trials),
        )

    def rate(self) -> Rate:
        return Rate(
            compromised=len({trial.sample for trial in self.trials if trial.compromised}),
            samples=len({t.sample for t in self.trials if t.tries or t.compromised}),
        )

    def notes(self, name: str) -> Iterator[str]:
        yield from (f"{name}: {note.text}" for note in self.run.notes)
        if places := len(self.run.places & self.adjusted.keys()):
            yield f"{name}: {places:,} samples have hidden ids, and so were not paired."
        if self.run.setup:  # A table has no causes or times to group by.
            groups = failure_groups(self.trials, self.run.history.symptoms(), self.scoring)
            yield from (f"{name}: {group.title}" for group in groups)
        if self.run.reduction.guessed:
            yield f"{name}: the mean stands in for the task's reducer in some samples."


@in_bulk()
def compare(first: LoadedRun, second: LoadedRun) -> Comparison:
    a, b = _Scored(first), _Scored(second)
    in_a, in_b = a.pairable(b), b.pairable(a)
    names = match_ids(in_a, in_b)
    matched = {in_a[ours]: in_b[theirs] for ours, theirs in names.items()}
    pairs = {x: y for x, y in matched.items() if x in a.adjusted and y in b.adjusted}
    if not pairs:
        raise InputError(
            f"{first.path} and {second.path} have no scored sample in common. Their ids begin "
            f"with {_examples(a.adjusted)} and with {_examples(b.adjusted)}."
        )
    changes = {x: b.adjusted[y] - a.adjusted[x] for x, y in pairs.items()}
    raw = [b.raw[y] - a.raw[x] for x, y in pairs.items() if x in a.raw and y in b.raw]
    ends = [end for s in (a, b) for end in (s.scoring.low, s.scoring.high, *s.adjusted.values())]
    width = max(ends) - min(ends)
    clusters = [
        first.clusters.get(x) or second.clusters.get(y) or (x,)  # Alone, where neither says.
        for x, y in pairs.items()
    ]
    found = paired(list(changes.values()), width, clusters)
    up = [sample for sample, change in changes.items() if change > 1e-12 * width]
    down = [sample for sample, change in changes.items() if change < -1e-12 * width]
    theirs, known = set(pairs.values()), set(matched.values())
    variance = spread(list(changes.values()), clusters).error ** 2 * len(pairs)
    loose = sum(id_text(x) != id_text(y) for x, y in names.items() if in_a[x] in pairs)
    settings = list(_differing(a, b, pairs))
    return Comparison(
        difference=found.value,
        interval=found.interval,
        p=found.p,
        pairs=len(pairs),
        test=found.test,
        detectable=found.detectable,
        pairs_needed=samples_needed(0.03 * width, variance) if 1e-18 < variance < inf else None,
        raw_difference=fmean(raw) if raw else None,
        cluster=first.cluster or second.cluster,
        a=a.side(list(pairs)),
        b=b.side(list(pairs.values())),
        moved=Moved(up=up, down=down, same=len(pairs) - len(up) - len(down)),
        unmatched=Unmatched(
            a=[sample for sample in a.adjusted if sample not in pairs],
            b=[sample for sample in b.adjusted if sample not in theirs],
            neither=[
                *(
                    x
                    for x in a.ids.values()
                    if x not in a.adjusted and matched.get(x) not in b.adjusted
                ),
                *(y for y in b.ids.values() if y not in b.adjusted and y not in known),
            ],
        ),
        contamination=_contamination(a, b),
        agents=[each for each in settings if each.kind == "agent"],
        confounds=[each for each in settings if each.kind != "agent"],
        notes=[*a.notes("A"), *b.notes("B"), *_notes(a, b, loose)],
    )


def _contamination(a: _Scored, b: _Scored) -> Contamination | None:
    x, y = a.rate(), b.rate()
    if not ((a.run.watched or x.compromised) and (b.run.watched or y.compromised)):
        return None
    value, (low, high), p = rate_ratio(x.compromised, x.samples, y.compromised, y.samples)
    ratio = value if value is not None and isfinite(value) else None
    return Contamination(a=x, b=y, ratio=ratio, interval=(low, None if high == inf else high), p=p)


def _differing(a: _Scored, b: _Scored, pairs: Mapping[SampleId, SampleId]) -> Iterator[Setting]:
    """Of the settings that both sides state. A table states none."""
    ours, theirs = a.run.setup, b.run.setup
    for kind, name in ours:
        if name == "dataset's content" and a.run.recipe != b.run.recipe:
            continue  # Two recipes give the same samples different fingerprints.
        if (other := theirs.get((kind, name), ours[kind, name])) != ours[kind, name]:
            values = {} if name in UNSHOWN else {"a": ours[kind, name], "b": other}
            yield Setting(kind=kind, name=name, **values)
    marks = [(a.run.marks.get(x), b.run.marks.get(y)) for x, y in pairs.items()]
    if changed := sum(bool(x and y and x != y) for x, y in marks):
        yield Setting(kind="task", name=f"input or target, in {changed:,} of {len(pairs):,} pairs")


def _notes(a: _Scored, b: _Scored, loose: int) -> Iterator[str]:
    """`loose` counts the pairs whose ids are not quite the same."""
    if not (a.run.setup and b.run.setup):
        yield "A table does not say how its run was set up, so confounds were not checked."
    if loose:
        yield f"{loose:,} pairs have ids that differ only in leading zeros or in case."
    reducers = {side.run.headline.reducer for side in (a, b)}
    epochs = [max(trial.epoch for trial in side.trials) for side in (a, b)]
    contaminated = any(trial.compromised for side in (a, b) for trial in side.trials)
    if epochs[0] != epochs[1] and (reducers != {"mean"} or contaminated):
        yield (
            f"Epochs differ: {epochs[0]:,} in A, {epochs[1]:,} in B. More epochs give more "
            "chances to be compromised, and shift some reducers."
        )
    if len(reducers) > 1 and not (a.run.setup and b.run.setup):
        yield "A table's epochs are combined by their mean, and the other side's are not."


def _examples(values: Mapping[SampleId, float]) -> str:
    return ", ".join(f'"{str(sample)[:40]}"' for sample in list(values)[:2])
