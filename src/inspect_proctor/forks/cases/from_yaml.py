"""Reads cases from YAML. Every value is text, so that `no`, `007` and `1:30` stay as typed."""

from pathlib import Path

from inspect_proctor.files import yaml
from inspect_proctor.files.read import read_text, without_code_fence

MAX_BYTES = 2**28
MAX_VALUES = 5_000_000
"""Values are counted with every alias written out."""


def read_yaml(path: Path) -> list[object]:
    """Returns the unread cases of all the file's documents.

    A document is a case, a list of cases, or a mapping with that list under `cases`.
    """
    text = without_code_fence(read_text(path, MAX_BYTES))
    cases: list[object] = []
    for document in filter(None, yaml.load_all_as_text(text, str(path), MAX_VALUES)):
        if isinstance(document, dict):
            document = document.get("cases", document)
        if isinstance(document, list):
            cases.extend(document)
        else:
            cases.append(document)
    return cases
