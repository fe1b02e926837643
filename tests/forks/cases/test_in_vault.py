"""Whatever a file holds, it is refused with a message or comes back out of a vault."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from inspect_proctor.errors import InputError
from inspect_proctor.forks.cases.in_vault import live_cases, read_vault_entries
from inspect_proctor.forks.checks.check_cases import check
from inspect_proctor.vault.items import add_items
from inspect_proctor.vault.storage.contents import Contents, Head, Release, decode, encode
from inspect_proctor.vault.storage.vault_file import Vault

CASE = {"observation": "It timed out.", "options": {"a": "Look.", "b": "Go."}, "preferred": "a"}
SAMPLE = {"question": "Who kept the light?", "answer": "Quillon"}
NAMES = st.sampled_from(
    [
        "id",
        "observation",
        "options",
        "preferred",
        "answer",
        "votes",
        "rewordings",
        "decided_at",
        "allow",
        "choices",
        "metadata",
        "files",
        "role",
        "content",
        "text",
        "option",
        "a",
    ]
)
ODD = [None, 1, float("inf"), "", "a", "[", '{"a": "\\ud800"}', "[" * 500 + "]" * 500, "2025-01-02"]
VALUES = st.recursive(
    st.sampled_from(ODD),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)


def stored(file):
    entries, _ = read_vault_entries(Path(file), as_cases=False)
    contents = Contents(Head(1, "", [], "", "a" * 12, "b" * 12, [Release(1, "", "ab" * 32)]), [])
    add_items.add(contents, entries, None, set())
    return entries, contents


def comes_back(entries, contents):
    contents = decode(encode(contents), "vault")
    assert add_items.add(contents, entries, None, set()).known == 1
    if entries[0].kind == "case":
        assert check(live_cases(Vault(Path(), None, contents))).model_dump_json()


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([CASE, SAMPLE]), st.dictionaries(NAMES, VALUES, max_size=2))
@example(CASE, {"votes": '{"a": "\\ud800"}'})
@example(CASE, {"preferred": "", "answer": [{"a": 1}]})
@example(CASE, {"observation": float("inf")})
@example(SAMPLE, {"metadata": '{"a": "\\ud800"}'})
def test_any_row_is_refused_or_can_be_read_again(row, changed):
    Path("rows.jsonl").write_text(json.dumps(row | changed))
    try:
        added = stored("rows.jsonl")
    except InputError as error:
        assert "rows.jsonl" in str(error)
    else:
        comes_back(*added)


@pytest.mark.parametrize(
    "value", ["!!binary /w==", "!!set {a}", "{~: 1}", "!!timestamp 2025-01-02"]
)
@pytest.mark.parametrize("row", [CASE, SAMPLE])
def test_what_only_yaml_can_say_is_stored_as_json(row, value):
    Path("rows.yaml").write_text(f"{json.dumps(row)[:-1]}, note: {value}}}")
    comes_back(*stored("rows.yaml"))
