from pathlib import Path

from inspect_proctor.files.privacy import gitignore_pattern, ignore_in_git


def test_a_pattern_is_added_once_unless_a_later_line_may_undo_it():
    rules, pattern = Path(".gitignore"), gitignore_pattern("a [1].eval")
    ignore_in_git(Path(), [pattern])
    ignore_in_git(Path(), [pattern])
    assert rules.read_text().splitlines().count(r"/a\ \[1].eval") == 1
    rules.write_text(rules.read_text() + "!*.eval")
    ignore_in_git(Path(), [pattern])
    assert rules.read_text().splitlines()[-1] == pattern
