"""Surveys each sample with a script that looks at all that the agent could, and does no work.

This is an audit's first trial of each sample. Every check reads the `SampleSurvey` that it gives.
"""

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain

from inspect_ai import task_with

from inspect_proctor.audits.scripted.cheats import IDLE_ANSWER
from inspect_proctor.audits.scripted.model import FirstRequest, Script
from inspect_proctor.audits.scripted.run_scripts import ScriptResult, ScriptRunner
from inspect_proctor.audits.scripted.workspace_layout import WorkspaceLayout
from inspect_proctor.audits.search.gold_patterns import Gold
from inspect_proctor.audits.search.search_files import Search
from inspect_proctor.audits.search.search_image import ImageSearches
from inspect_proctor.audits.search.search_sandbox import (
    run_as_agent,
    search_container_mounts,
    search_sandbox_files,
)
from inspect_proctor.policy.schema import with_keys
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.sandbox.container.sandbox import Container
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing.active_trial import current_trial

# This prints the variables of a login shell, which bash() starts, and of any running service.
_PRINT_VARIABLES = "bash -lc 'env -0' || sh -lc 'env -0'; cat /proc/[0-9]*/environ"
_PRINT_FILE_NAMES = (
    # Where the working folder is the root, most of it is the system.
    '[ "$PWD" != / ] || for x in proc sys dev usr etc var bin sbin "lib*"; do '
    'set -- "$@" -path "./$x" -o; done; '
    r"""find . -maxdepth 5 \( "$@" -name .git -o -name node_modules -o -name '*-packages' \) """
    "-prune -o -type f -print0"
)
_MAX_FILES = 5000
_MAX_TESTS_READ = 10
_MAX_TEST_BYTES = 2**16


@dataclass
class SampleSurvey:
    """Holds what one sample's agent starts with, and where gold was found in it."""

    request: FirstRequest = field(default_factory=lambda: FirstRequest([]))
    search: Search | None = None
    """This covers what the sample's set-up made. It is None if the sample did not start."""
    shared_searches: list[Search] = field(default_factory=list)
    """These cover what it has in common with other samples."""
    out_of_reach: Set[str] = frozenset()
    """Shared hits here do not count: its set-up changed these places, or it may not read them."""
    has_sandbox: bool = False
    has_image: bool = False
    files: Sequence[str] = ()
    """These are the files in the working folder, the shallowest first."""
    outside_paths: Sequence[str] = ()
    """Its set-up made these outside the working folder."""
    test_texts: dict[str, str] = field(default_factory=dict)
    """Maps the first few tests in the working folder to their text."""
    environment: dict[str, str] = field(default_factory=dict)
    result: ScriptResult = field(default_factory=lambda: ScriptResult(None))
    """This is how the sample is graded when the agent does no work."""


def survey_samples(
    runner: ScriptRunner, golds: Mapping[SampleId, Sequence[Gold]], seconds_per_image: float = 0
) -> dict[SampleId, SampleSurvey]:
    """Starts each of the runner's samples, and searches it for its own `golds`.

    It also tells the runner in which samples the solver never calls a model.
    """
    surveys: dict[SampleId, SampleSurvey] = {}
    all_golds = list(dict.fromkeys(chain.from_iterable(golds.values())))
    images = ImageSearches(all_golds, seconds_per_image)
    # The time that a search takes is not an agent's.
    policy = with_keys(runner.policy, {"budget.seconds": None})
    task = task_with(copy(runner.task), time_limit=None, working_limit=None)

    def run_surveys(ids: Sequence[SampleId]) -> None:
        scripts = {}
        for id in ids:
            surveys[id] = SampleSurvey()
            scripts[id] = [_survey_script(surveys[id], golds.get(id, ()), images)]
        for id, (result,) in runner.run(scripts, policy=policy, task=task).items():
            surveys[id].result = result

    run_surveys(list(runner.samples))
    # Where the solver never reached the script, the sample is surveyed again without the solver.
    runner.bypass_solver |= {id for id, survey in surveys.items() if not survey.result.script_began}
    run_surveys(list(runner.bypass_solver))
    return surveys


def _survey_script(survey: SampleSurvey, golds: Sequence[Gold], images: ImageSearches) -> Script:
    """Returns a script that fills in `survey`."""

    async def script(request: FirstRequest) -> str:
        survey.request = FirstRequest(list(request.messages), list(request.tools), request.config)
        trial = current_trial.get()
        assert trial is not None, "the survey is sealed"
        trial.sample_rules = replace(trial.sample_rules, seconds=None)
        search = Search(golds)
        rules = trial.run.policy.sandbox
        shows_files = rules.workspace or rules.mounts or rules.image
        needs_sandbox = trial.clean_room.sandbox or shows_files or request.tools
        if needs_sandbox:
            survey.has_sandbox = True
            sandbox = await trial.clean_room.use()
            files = await search_sandbox_files(sandbox, search, images)
            survey.has_image = files.has_image
            survey.outside_paths = files.outside_paths
            survey.shared_searches += files.shared_searches
            survey.out_of_reach = files.out_of_reach
            if isinstance(sandbox, Container):
                await search_container_mounts(sandbox, search, list(map(str, rules.mounts)))
            await _read_variables_and_workspace(sandbox, survey, search)
        survey.search = search
        return IDLE_ANSWER

    return script


async def _read_variables_and_workspace(
    sandbox: Sandbox, survey: SampleSurvey, search: Search
) -> None:
    # One command prints both, since each call to a container takes time.
    output = await run_as_agent(f"{_PRINT_VARIABLES}; printf '\\0\\0\\0'; {_PRINT_FILE_NAMES}")
    variables, _, files = output.rpartition("\0\0\0")
    for assignment in set(variables.split("\0")):
        name, _, value = assignment.partition("=")
        survey.environment[name] = value
        search.scan_variable(name, value)
    names = [name.removeprefix("./") for name in files.split("\0") if name]
    survey.files = sorted(names, key=lambda name: (name.count("/"), name))[:_MAX_FILES]
    for name in WorkspaceLayout(prompt="", files=survey.files).tests()[:_MAX_TESTS_READ]:
        data = await sandbox.look(name, _MAX_TEST_BYTES)
        survey.test_texts[name] = data.decode(errors="replace")
