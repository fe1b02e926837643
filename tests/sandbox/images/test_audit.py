"""The audit of a task under a policy that gives it an image."""

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match

from inspect_proctor import Policy
from inspect_proctor.audits import load_samples
from inspect_proctor.audits.checks import isolated, solvable
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import survey_samples
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.runner.options import Selection


def test_nothing_runs_under_the_tasks_own_provider(image, tmp_path):
    task = Task([Sample("?", target="42")], scorer=match(), sandbox="local")
    policy = Policy(sandbox={"image": image(programs="mktemp grep"), "git_history": "keep"})
    runner = ScriptRunner(load_samples.with_chosen_samples(task, Selection()), policy, Headline())
    assert [result.status for result in isolated.check(runner, 1)] == ["pass"]
    given = solvable.Reference(script=f"#!/bin/sh\ntouch {tmp_path}/on-the-host && echo 42")
    (check,) = solvable.check(runner, survey_samples(runner, {}), given)
    assert check.signal == "reference-fails" and not (tmp_path / "on-the-host").exists()
