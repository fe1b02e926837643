from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inspect_ai import Task

from inspect_proctor import Policy, ProctorError, seal
from inspect_proctor.policy.field_types import format_size, parse_size
from inspect_proctor.policy.schema import fingerprint

CLEAN = """[sandbox]
backend = "namespace"
workspace = "repo/"
memory = "512MiB"
read_only = true

[budget.run]
tokens = 2_000_000
"""


def load(content):
    Path("task").mkdir(exist_ok=True)
    Path("task/proctor.toml").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return Policy.load("task/proctor.toml")


def test_paths_are_relative_to_the_file_and_other_keys_keep_their_defaults(tmp_path):
    policy = load(CLEAN)
    assert (policy.sandbox.workspace, policy.sandbox.memory) == (tmp_path / "task/repo", 2**29)
    assert (policy.budget.tool_calls, policy.budget.run.tool_calls) == (1000, None)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("[sandbox]", "[Sandbox]").replace("read_only", "Read-Only"),
        CLEAN.replace("namespace", " Namespace").replace("512MiB", "512 m"),
        CLEAN.replace("2_000_000", "2e6"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(content):
    assert fingerprint(load(content)) == fingerprint(load(CLEAN))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[network]\nalow = []", 'unknown key "alow" in [network]. Did you mean "allow"?'),
        ("[sandbx]", 'Did you mean "sandbox"?'),
        ('memory = "1GiB"', "It belongs in [sandbox]."),
        ("[budget.run]\ntoken = 1", 'in [budget.run]. Did you mean "tokens"?'),
        ('[sandbox]\nmemory = "lots"', '"memory" in [sandbox] should be a size'),
        ("[sandbox]\nmemory = 512", "Give it a unit"),
        ("[sandbox]\nmemory = 4GiB", "line 2, column 11). Put text and sizes in quotes."),
        ("[sandbox]\nread_only = True", "in lower case"),
        ("[sandbox]\nbackend = \u201ctask\u201d", "straight quotes"),
        ('[sandbox]\nbackend = "docker"', "'auto', 'namespace' or 'task'"),
        ("[sandbox]\ndisk = '1G'\nDisk = '2G'", "set twice"),
        ("[budget]\ntokens = -1", "greater than or equal to 0"),
        ("[budget]\ntokens = true", "should be a number"),
        ("[budget]\nseconds = nan", '"seconds" in [budget]'),
        ("[score]\nrange = [1, 0]", "[lowest, highest]"),
        ("[grading]\nprotect = ['../tests']", "Name a path in the workspace"),
        ("sandbox = 1", "should be a table"),
        (b"# caf\x81", "line 1 is not UTF-8"),
        ("a = " + "[" * 5000, "nested deeper"),
        ("a." * 100_000 + "a = 1", "nested deeper"),
        ("#" * 2**21, "over the limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_policy_is_refused_with_its_file_place_and_cause(content, words):
    with pytest.raises(ProctorError) as refused:
        load(content)
    assert str(refused.value).startswith("task/proctor.toml: ") and words in str(refused.value)
    assert refused.value.status == 2


@given(st.integers(1, 2**50))
def test_a_size_is_shown_exactly(size):
    assert parse_size(format_size(size).removesuffix("ytes")) == size


def test_a_key_whose_guard_cannot_work_refuses_the_run():
    with pytest.raises(ProctorError, match=r"grading\.network is set, but no host"):
        seal(Task(), Policy(grading={"network": True}))


def test_the_fingerprint_of_a_stored_policy_never_changes():
    stored = Policy.load(Path(__file__).parents[1] / "formats/policy-1.toml")
    assert fingerprint(stored) == "a11066d7d960efd8"
