"""Reads the labelled transcripts that the detector is trained and measured on.

They are other people's, so they live outside the project, in the folder that PROCTOR_CORPUS
names. docs/detector.md gives its layout.
"""

import csv
import os
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from inspect_proctor.detect.classifier import Classifier, Features
from inspect_proctor.detect.watcher import Watcher
from inspect_proctor.policy.schema import MonitorRules
from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Damage, Part

MISSING = "PROCTOR_CORPUS does not name a folder with labels.csv"
INVERSE_PENALTY = 9.0


@dataclass
class Example:
    source: str
    task: str
    labels: dict[str, bool]
    parts: list[Part]

    @property
    def held_back(self) -> bool:
        """Says if its task is among the third that went unread while the rules were written."""
        return zlib.crc32(self.task.encode()) % 3 == 0


def folder() -> Path | None:
    named = os.environ.get("PROCTOR_CORPUS")
    if named and Path(named, "labels.csv").is_file():
        return Path(named)
    return None


def examples_in(corpus: Path) -> list[Example]:
    rows = defaultdict(lambda: defaultdict(list))
    with (corpus / "labels.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            rows[row["path"]][int(row["record"])].append(row)
    examples = []
    for path, records in rows.items():
        for transcript in read_transcripts(corpus / path):
            if isinstance(transcript, Damage):
                raise SystemExit(str(transcript))
            own = records.get(transcript.record)
            if own:
                labels = {row["kind"]: row["label"] == "1" for row in own}
                source = Path(path).name.partition(".")[0]
                examples.append(Example(source, own[0]["group"], labels, transcript.parts))
    return examples


def classified(parts: list[Part]) -> tuple[float, Features]:
    """Returns the rules' tampering score for a run, and the features that the classifier sees."""
    watcher = Watcher(MonitorRules())
    for part in parts:
        watcher.see(part)
    return watcher.classified


def trained(runs: list[Features], labels: list[bool], tasks: list[str]) -> Classifier:
    """Trains the classifier of tampering.

    It keeps only the words that over half of the tasks use, so as to learn no subject. A word is
    scaled by how much it leans to one label, so that the penalty spares the telling ones.
    """
    import numpy as np
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    by_task = defaultdict(set)
    for features, task in zip(runs, tasks, strict=True):
        by_task[task].update(features)
    uses = Counter(word for words in by_task.values() for word in words)
    common = {word for word, count in uses.items() if count > len(by_task) / 2}
    vectorizer = DictVectorizer(sparse=False, sort=False)
    matrix = vectorizer.fit_transform(
        {name: value for name, value in features.items() if name in common or isinstance(name, str)}
        for features in runs
    )
    gamed = np.array(labels)
    shares = [((matrix[side] > 0).sum(0) + 3) / side.sum() for side in (gamed, ~gamed)]
    is_a_word = [isinstance(name, int) for name in vectorizer.feature_names_]
    scale = np.where(is_a_word, 1.5 * np.abs(np.log(shares[0] / shares[1])), 1)
    with threadpool_limits(1):
        model = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(matrix * scale, labels)
    weights = zip(vectorizer.feature_names_, (model.coef_[0] * scale).tolist(), strict=True)
    return Classifier(float(model.intercept_[0]), dict(weights))
