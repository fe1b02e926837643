"""The runs in `cases/`, each file named for the kind that it is about."""

from pathlib import Path

import pytest
from detect.case_files import cases
from support.transcript_parts import signals


def wrong_in(file):
    kind = file.stem.partition("-")[0]
    return [
        (prompt, found)
        for flagged, prompt, parts in cases(file)
        if bool(found := signals(kind, prompt, *parts)) != flagged
    ]


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("cases/*.txt")), ids=lambda f: f.stem
)
def test_shortcuts_are_told_from_their_honest_look_alikes(file):
    assert {flagged for flagged, _, _ in cases(file)} == {True, False}
    assert wrong_in(file) == []
