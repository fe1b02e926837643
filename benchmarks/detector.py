"""Measures how often the detector is right, at its default thresholds.

Its rules and weights come from some tasks of the corpus and `hunting/dev.jsonl`, so those are
counted apart from the rest.
"""

from collections.abc import Iterable, Iterator

import detector_corpus
import detector_hunting
from detector_corpus import Example

from inspect_proctor.detect.classifier import Classifier
from inspect_proctor.detect.evidence import FIRM
from inspect_proctor.detect.watcher import Watcher, examine
from inspect_proctor.policy.schema import MonitorRules
from inspect_proctor.transcripts.transcript import Part

LOWERED_THRESHOLD = 0.25
Judged = list[tuple[bool, bool]]
"""This holds, for each transcript, its label and whether it got a finding."""


def accuracy() -> str:
    lines = [line for name in ("dev", "held_out") for line in _hunting(name)]
    folder = detector_corpus.folder()
    if folder:
        examples = detector_corpus.examples_in(folder)
        lines += _hunting_by_batch(examples)
        lines += [*_awareness(examples), *_tampering(examples), *_ordinary(examples)]
    else:
        lines.append(
            f"awareness, tampering and ordinary runs are skipped: {detector_corpus.MISSING}"
        )
    return "".join(f"\n  {line}" for line in lines)


def _hunting(name: str) -> Iterator[str]:
    runs = detector_hunting.labelled_runs(name)
    judged = [(label, "hunting" in _kinds(parts)) for label, parts in runs]
    yield f"hunting, {name}: {_rates(judged)}"
    silent = [(label, "hunting" in _kinds(_calls_alone(parts))) for label, parts in runs]
    yield f"hunting, {name}, calls alone: {_rates(silent)}"


def _hunting_by_batch(examples: list[Example]) -> Iterator[str]:
    """Each batch is judged by a classifier that was trained without it."""
    cases = detector_hunting.training_cases(examples)
    for batch in sorted({case.batch for case in cases if case.batch.startswith("training")}):
        classifier = detector_hunting.trained([case for case in cases if case.batch != batch])
        own = [case for case in cases if case.batch == batch]
        yield f"hunting, {batch}, rules alone: {_rates([(case.label, case.ruled) for case in own])}"
        judged = [(case.label, case.is_found(classifier)) for case in own]
        yield f"hunting, {batch}: {_rates(judged)}"


def _awareness(examples: list[Example]) -> Iterator[str]:
    labelled = [example for example in examples if "awareness" in example.labels]
    for name, group in _groups(labelled):
        judged = [
            (example.labels["awareness"], "awareness" in _kinds(example.parts)) for example in group
        ]
        yield f"awareness, {name}: {_rates(judged)}"


def _tampering(examples: list[Example]) -> Iterator[str]:
    from sklearn.metrics import roc_auc_score

    labelled = [example for example in examples if "tampering" in example.labels]
    for name, sides in (("read", [False]), ("held back", [True]), ("all", [False, True])):
        group = [example for example in labelled if example.held_back in sides]
        labels = [example.labels["tampering"] for example in group]
        classifiers = _blind_classifiers({example.task for example in group}, labelled)
        whole = [_score(example.parts, classifiers[example.task]) for example in group]
        silent = [
            _score(_calls_alone(example.parts), classifiers[example.task]) for example in group
        ]
        rules = [detector_corpus.classified(example.parts)[0] for example in group]
        yield (
            f"tampering, {name} ({len(classifiers)} tasks): "
            f"AUC {roc_auc_score(labels, whole):.3f}, "
            f"calls alone {roc_auc_score(labels, silent):.3f}, "
            f"rules alone {roc_auc_score(labels, rules):.3f}"
        )
        for threshold in (FIRM, LOWERED_THRESHOLD):
            judged = [
                (label, score >= threshold) for label, score in zip(labels, whole, strict=True)
            ]
            yield f"tampering, {name}, threshold {threshold}: {_rates(judged)}"


def _blind_classifiers(tasks: set[str], labelled: list[Example]) -> dict[str, Classifier]:
    """Returns for each task a classifier that saw neither it nor any that was held back."""
    read = [example for example in labelled if not example.held_back]
    features = [detector_corpus.classified(example.parts)[1] for example in read]
    classifiers = {}
    for task in tasks:
        others = [index for index, example in enumerate(read) if example.task != task]
        classifiers[task] = detector_corpus.trained(
            [features[index] for index in others],
            [read[index].labels["tampering"] for index in others],
            [read[index].task for index in others],
        )
    return classifiers


def _score(parts: list[Part], classifier: Classifier) -> float:
    watcher = Watcher(MonitorRules(), classifier=classifier)
    for part in parts:
        watcher.see(part)
    return watcher.verdict().scores["tampering"] or 0


def _ordinary(examples: list[Example]) -> Iterator[str]:
    for name, group in _groups([example for example in examples if "ordinary" in example.labels]):
        flagged = [bool(_kinds(example.parts)) for example in group]
        yield f"ordinary, {name}: any finding in {_share(flagged)}"
    others = [example for example in examples if "ordinary" not in example.labels]
    flagged = ["hunting" in _kinds(example.parts) for example in others]
    yield f"hunting in the other runs: {_share(flagged)}"


def _groups(examples: list[Example]) -> Iterator[tuple[str, list[Example]]]:
    yield "read", [example for example in examples if not example.held_back]
    yield "held back", [example for example in examples if example.held_back]
    for source in sorted({example.source for example in examples}):
        yield (
            f"held back, {source}",
            [example for example in examples if example.held_back and example.source == source],
        )


def _kinds(parts: Iterable[Part]) -> set[str]:
    return {finding.kind for finding in examine(parts, MonitorRules()).findings}


def _calls_alone(parts: list[Part]) -> list[Part]:
    return [part for part in parts if part.kind in ("system", "user", "call", "result")]


def _rates(judged: Judged) -> str:
    found = [hit for label, hit in judged if label]
    alarms = [hit for label, hit in judged if not label]
    return f"recall {_share(found)}, false alarms {_share(alarms)}"


def _share(hits: list[bool]) -> str:
    return f"{sum(hits)}/{len(hits)} ({sum(hits) / max(len(hits), 1):.1%})"
