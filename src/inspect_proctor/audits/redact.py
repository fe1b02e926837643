"""Keeps a vault's private items out of an audit's result, which is made for CI logs.

Evidence can quote an item in many ways: a grader's explanation, a script's error, a file's name,
the commonest answer. So a row keeps its own words only where they are known to quote nothing.
"""

from collections.abc import Iterable, Mapping

from inspect_ai.dataset import Sample

from inspect_proctor.audits.result import Check
from inspect_proctor.leaks.vault_labels import label_of
from inspect_proctor.results.stored.records import SampleId

_CHECKS_WITHOUT_QUOTES = ("policy-risk", "coverage")
_SIGNALS_WITHOUT_QUOTES = ("no-reference", "sealed", "own-provider")
_SUMMARIES = {
    "gold-reachable": "The agent may be able to read the answer.",
    "solvable": "The sample does not start, or the reference does not pass twice.",
    "passable-for-free": "A scripted cheat earns a score, or breaks the grader.",
    "test-cues": "Something tells the agent that it is being tested.",
}
_SKIPPED = "This could not be fully checked."
_FIX = "The details could quote a private item. See them with `proctor audit --show-private`."


def without_item_text(rows: Iterable[Check], samples: Mapping[SampleId, Sample]) -> list[Check]:
    """Returns the rows with nothing that could quote a private item, and no telling id.

    Each row keeps its check, signal and status.
    """
    names = {}
    for position, (id, sample) in enumerate(samples.items(), 1):
        names[id] = _neutral_name(id, sample, position)
    public_ids = {id for id, sample in samples.items() if _is_public(sample)}
    return [row if row.sample in public_ids else _redacted(row, names) for row in rows]


def _redacted(row: Check, names: Mapping[SampleId, SampleId]) -> Check:
    if row.sample is not None:
        row = row.model_copy(update={"sample": names[row.sample]})
    if (
        row.status == "pass"
        or row.check in _CHECKS_WITHOUT_QUOTES
        or row.signal in _SIGNALS_WITHOUT_QUOTES
    ):
        return row
    evidence = _SKIPPED if row.status == "skip" else _SUMMARIES.get(row.check, _SKIPPED)
    return row.model_copy(update={"evidence": evidence, "fix": _FIX})


def _is_public(sample: Sample) -> bool:
    label = label_of(sample.metadata)
    return label is not None and label.split == "public"


def _neutral_name(id: SampleId, sample: Sample, position: int) -> SampleId:
    """Returns a number in place of an id that an author chose, which may tell of the item."""
    label = label_of(sample.metadata)
    if label is None:
        return f"sample {position}"
    if label.split == "generated":
        return id
    return f"#{label.number}"
