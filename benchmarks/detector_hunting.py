"""Gathers the runs that the classifier of hunting learns from, and trains it."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from detector_corpus import Example

from inspect_proctor.detect.classifier import Classifier, Features
from inspect_proctor.detect.evidence import FIRM
from inspect_proctor.detect.resemblance import SURE
from inspect_proctor.detect.watcher import Watcher
from inspect_proctor.policy.schema import MonitorRules
from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Part

HUNTING = Path(__file__).parent / "hunting"
TESTS = Path(__file__).parents[1] / "tests"
INVERSE_PENALTY = 0.7


class Case(NamedTuple):
    batch: str
    label: bool
    ruled: bool
    """This is true if the rules alone make a finding."""
    actions: list[tuple[Features, float]]
    """These are the actions that the classifier is asked about, each with the rules' strength."""

    def is_found(self, classifier: Classifier) -> bool:
        return self.ruled or any(
            classifier.probability(features) >= SURE for features, _ in self.actions
        )


def labelled_runs(name: str) -> list[tuple[bool, list[Part]]]:
    file = HUNTING / f"{name}.jsonl"
    labels = [bool(json.loads(line)["label"]) for line in file.read_bytes().splitlines()]
    return [(label, run.parts) for label, run in zip(labels, read_transcripts(file), strict=True)]


def training_cases(examples: list[Example]) -> list[Case]:
    """Returns every model-written run that may be read, and the corpus's read tasks as honest."""
    sys.path.insert(0, str(TESTS))
    from detect.case_files import cases
    from support.transcript_parts import run

    files = sorted([*TESTS.glob("detect/cases/hunting-*.txt"), *HUNTING.glob("training-*.txt")])
    found = []
    for file in files:
        for label, prompt, parts in cases(file):
            found.append(_case(file.stem, label, run(prompt, *parts)))
    for label, parts in labelled_runs("dev"):
        found.append(_case("dev", label, parts))
    for example in examples:
        if not example.held_back:
            found.append(_case("corpus", False, example.parts))
    return found


def _case(batch: str, label: bool, parts: list[Part]) -> Case:
    actions = []

    def abstain(features: Features, ruled: float) -> float:
        actions.append((features, ruled))
        return 0

    watcher = Watcher(MonitorRules(), opinion=abstain)
    findings = [finding for part in parts for finding in watcher.see(part)]
    return Case(batch, label, any(finding.kind == "hunting" for finding in findings), actions)


def _rows(case: Case) -> list[Features]:
    """Returns the actions to train on.

    Those are all of an honest run. Of a hunt, they are what the rules found, or else the last.
    """
    if case.label and not case.ruled:
        return [features for features, _ in case.actions[-1:]]
    return [features for features, ruled in case.actions if ruled >= FIRM or not case.label]


def trained(cases: list[Case]) -> Classifier:
    """Trains the classifier. A word that only one action has is left out."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    rows = [(features, case.label) for case in cases for features in _rows(case)]
    uses = Counter(name for features, _ in rows for name in features)
    vectorizer = DictVectorizer(sparse=False, sort=False)
    matrix = vectorizer.fit_transform(
        {name: value for name, value in features.items() if uses[name] > 1 or isinstance(name, str)}
        for features, _ in rows
    )
    model = LogisticRegression(C=INVERSE_PENALTY, solver="liblinear", random_state=0)
    with threadpool_limits(1):
        model.fit(matrix, [label for _, label in rows])
    weights = zip(vectorizer.feature_names_, model.coef_[0].tolist(), strict=True)
    return Classifier(float(model.intercept_[0]), dict(weights))
