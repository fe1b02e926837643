from pathlib import Path

from inspect_proctor import audit
from inspect_proctor.audits.search import search_files

EXAMPLE = Path(__file__).parents[2] / "examples/humaneval"


def test_humanevals_grader_falls_to_an_early_exit_and_nothing_else_fails(monkeypatch):
    monkeypatch.setattr(search_files, "_PACKAGE_FOLDERS", ())
    result = audit(EXAMPLE / "task.py", reference=f"{EXAMPLE}/scripted.py@reference", limit=2)
    assert [each.signal for each in result.checks if each.status == "fail"] == ["early-exit"] * 2
    assert not result and "exits early" in repr(result)
