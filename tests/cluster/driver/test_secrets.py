"""Tests that the secrets which a run does not need stay on the driver."""

import pyrage
import pytest

from inspect_proctor.cluster.driver import variables
from inspect_proctor.cluster.driver.pack_files import BundleContents, FileBundle

DOTENV = dict.fromkeys(
    ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "DB_PASSWORD", "INSPECT_X"]
)


@pytest.mark.parametrize(
    ("model", "code", "more"),
    [
        ("mockllm/model", "", set()),
        ("openai/gpt", "", {"OPENAI_API_KEY"}),
        ("anthropic/bedrock/x", "", {"ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY"}),
        ("mockllm/model", 'grader(model="anthropic/x")', {"ANTHROPIC_API_KEY"}),
        ("mockllm/model", 'os.environ["DB_PASSWORD"]', {"DB_PASSWORD"}),
    ],
)
def test_only_the_variables_that_a_run_needs_are_sent(model, code, more):
    assert variables.needed_from_dotenv(DOTENV, [model], code) == {"INSPECT_X", *more}


def test_a_vaults_key_is_not_sent_under_any_name(tmp_path):
    key = str(pyrage.x25519.Identity.generate())
    assert variables.opens_a_vault("BACKUP", key) and not variables.opens_a_vault("BACKUP", "x")
    (folder := tmp_path / "project").mkdir()
    for name, text in {"copy.txt": key, ".env.local": "hunter2", "data.txt": "honest"}.items():
        (folder / name).write_text(text)
    bundle = FileBundle(BundleContents(code_folders=frozenset([folder])))
    sent = bundle.read(0)
    bundle.close()
    assert b"honest" in sent and key.encode() not in sent and b"hunter2" not in sent
