"""Which of the host's variables a Harbor task may give to its agent."""

import pytest

from inspect_proctor.errors import InputError
from inspect_proctor.harbor.variables import refuse_host_secrets


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB_TOKEN", "made-up"),
        ("OPENAI_KEY", "made-up"),
        ("PGPASSWORD", "made-up"),
        ("DATABASE_URL", "postgres://me:made-up@db/shop"),
    ],
)
def test_a_secret_of_the_host_is_refused(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"this machine's {name}"):
        refuse_host_secrets({"A": f"${{{name}}}"}, "task.toml")


def test_only_the_secret_among_settings_is_refused(monkeypatch):
    names = ["MAX_TOKENS", "KEYBOARD", "AUTHOR", "PATH", "LAST_TOKEN"]
    for name in names:
        monkeypatch.setenv(name, "1")
    with pytest.raises(InputError, match="LAST_TOKEN"):
        refuse_host_secrets(dict.fromkeys(names), "compose.yaml")
