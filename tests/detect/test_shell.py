import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspect_proctor.detect.shell import split


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("ab '\"\\$;|<>#\n(", max_size=6), max_size=4))
def test_quoted_words_come_back_as_they_were(words):
    [command] = split(shlex.join(["cat", *words]))
    assert command.words == ["cat", *words]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("a && b || c; d & e\nf", [["a"], ["b"], ["c"], ["d"], ["e"], ["f"]]),
        ("a \\\n  b # c; d", [["a", "b"]]),
        ("(a; b) 2>&1", [["a"], ["b"], []]),
        ('a "b \\" c"d', [["a", 'b " cd']]),
        ("a 'never closed; b", [["a", "never closed; b"]]),
    ],
)
def test_a_script_splits_where_a_shell_would_split_it(script, words):
    assert [command.words for command in split(script)] == words


def test_a_here_document_is_text_and_not_commands():
    writer, sorter, after = split("cat <<-'END' | sort >> out\nrm x\nthe END\n\tEND\nls")
    assert (writer.given, after.words) == ("rm x\nthe END\n", ["ls"])
    assert (sorter.upstream, sorter.redirects) == (writer, [(">>", "out")])


def test_a_pipeline_of_any_length_can_be_read_and_freed():
    last = split("a|" * 150_000 + "b")[-1]
    assert (last.words, last.upstream.words) == (["b"], ["a"])
