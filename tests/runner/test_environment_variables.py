"""A temporary environment holds only what it was given, and leaves nothing behind."""

import os

import pytest

from inspect_proctor.runner.environment_variables import temporary_environment


def test_the_earlier_variables_come_back_even_after_an_error(monkeypatch):
    monkeypatch.setenv("CHANGED", "before")
    monkeypatch.setenv("DROPPED", "before")
    earlier = dict(os.environ)
    with pytest.raises(KeyboardInterrupt), temporary_environment({"CHANGED": "during"}):
        assert dict(os.environ) == {"CHANGED": "during"}
        os.environ["ADDED"] = "during"
        raise KeyboardInterrupt
    assert dict(os.environ) == earlier
