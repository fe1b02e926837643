"""A model's keys and passwords are never stored or shown, and are no part of what a run is."""

from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelAPI, modelapi
from support import scripted_experiment

from inspect_proctor.credentials import credentials_in, without_credentials

KEY, PASSWORD = "sk-SECRET-key", "SECRET-password"
URL = f"http://ada:{PASSWORD}@127.0.0.1:1/v1?api-key=SECRET-parameter"


@modelapi(name="quoting")
class Quoting(ModelAPI):
    """A scripted model that connects to nothing, and quotes its credentials in an error."""

    def __init__(self, model_name, base_url=None, api_key=None, **others):
        super().__init__(model_name, base_url, api_key)
        if model_name == "unmade":
            raise RuntimeError(f"{base_url} does not take {api_key}")

    async def generate(self, input, tools, tool_choice, config):
        raise RuntimeError(f"{self.base_url} refused {self.api_key}")


def text_in(folder):
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    logs = [read_eval_log(file).model_dump_json() for file in files if file.suffix == ".eval"]
    return "\n".join([*logs, *(file.read_text() for file in files if file.suffix != ".eval")])


def run_with(project, model, key=KEY, url=URL):
    flags = ("--model", model, "-M", f"api_key={key}", "--model-base-url", url)
    return ("run", project.task, "--out", project.out, *flags)


def test_a_run_holds_no_credential_and_resumes_with_new_ones(project, in_process):
    project.write("true")
    printed = in_process(*run_with(project, "quoting/model"), status=3)
    stored = text_in(project.out)
    assert "refused ***" in stored
    assert "SECRET" not in stored + printed.out + printed.err

    renewed = run_with(project, "quoting/model", "sk-another", URL.replace("SECRET", "other"))
    again = in_process.json(*renewed, "--rerun", "infrastructure", status=3)
    assert again["trials"][0]["tries"] == 2
    elsewhere = run_with(project, "quoting/model", url=URL.replace("v1", "v2"))
    assert "settings or limits changed" in in_process(*elsewhere, status=2).err


def test_a_model_that_cannot_be_made_shows_no_credential(project, in_process):
    project.write("true")
    error = in_process(*run_with(project, "quoting/unmade"), status=2).err
    assert "does not take ***" in error and "SECRET" not in error


def test_an_experiment_holds_no_credential_of_a_judge(in_process):
    judge = f'{{ model = "quoting/judge", base_url = "{URL}", args = {{ api_key = "{KEY}" }} }}'
    scripted_experiment.plan(".", scripted_experiment.TALK.replace('"lab/judge-shy"', judge))
    printed = in_process("experiment", "run", "plan.toml", "--out", "study", status=3)
    assert "refused ***" in printed.err
    assert "SECRET" not in text_in("study") + printed.out + printed.err


@pytest.mark.parametrize(
    "line",
    [
        f'allow = ["{URL}"]',
        f'block = ["ada:{PASSWORD}@example.test"]',
        f'proxy = "{URL}"',
        f'proxy = ["{URL}"]',
        f'timeout = "{URL}"',
    ],
)
def test_an_error_in_a_policy_quotes_no_password(project, in_process, line):
    project.write("true", policy=f"[network]\n{line}\n")
    error = in_process(*project.run, status=2).err
    assert "[network]" in error and "SECRET" not in error


@pytest.mark.parametrize(
    "args",
    [
        {"api_key": KEY},
        {"hf_token": KEY},
        {"aws_secret_access_key": KEY},
        {"default_headers": {"Authorization": f"Bearer {KEY}"}},
        {"default_headers": {"X-Api-Key": KEY}},
        {"url": f"https://example.test/v1?token={KEY}"},
    ],
)
def test_credentials_are_known_by_name_at_any_depth(args):
    assert credentials_in(args) == {KEY}
    assert KEY not in str(without_credentials(args))


def test_other_arguments_are_no_credentials():
    args = {"pad_token": "<|pad|>", "prompt_cache_key": "shared", "url": "http://a.test/?v=1"}
    assert (without_credentials(args), credentials_in(args)) == (args, set())
