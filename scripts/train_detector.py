"""Trains the detector's classifiers, and writes their weights into the package.

PROCTOR_CORPUS=FOLDER uv run python scripts/train_detector.py
"""

import json
import sys
from pathlib import Path

from inspect_proctor.detect.classifier import Classifier, Name, file_of

ROOT = Path(__file__).parents[1]


def main() -> None:
    # The benchmark trains in the same way, with a task or a batch left out each time.
    sys.path.insert(0, str(ROOT / "benchmarks"))
    import detector_corpus
    import detector_hunting

    folder = detector_corpus.folder()
    if folder is None:
        raise SystemExit(f"{detector_corpus.MISSING}.")
    examples = detector_corpus.examples_in(folder)
    labelled = [example for example in examples if "tampering" in example.labels]
    account = detector_corpus.trained(
        [detector_corpus.classified(example.parts)[1] for example in labelled],
        [example.labels["tampering"] for example in labelled],
        [example.task for example in labelled],
    )
    write("account", account)
    write("resemblance", detector_hunting.trained(detector_hunting.training_cases(examples)))


def write(name: Name, classifier: Classifier) -> None:
    weights = {str(feature): round(weight, 3) for feature, weight in classifier.weights.items()}
    stored = {"bias": round(classifier.bias, 3), "weights": weights}
    file_of(name).write_text(json.dumps(stored, separators=(",", ":"), sort_keys=True) + "\n")
    print(f"{file_of(name)}: {len(weights)} weights")


if __name__ == "__main__":
    main()
