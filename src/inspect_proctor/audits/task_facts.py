"""Collects what a task shows of itself, from which `starter_policy.py` writes a policy."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspect_ai.dataset import Sample
from inspect_ai.tool import ToolInfo

from inspect_proctor.audits import load_samples
from inspect_proctor.audits.load_samples import LoadedTask
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import survey_samples
from inspect_proctor.audits.scripted.workspace_layout import WorkspaceLayout
from inspect_proctor.audits.search.gold_patterns import LIKELY_GOLD_KEY
from inspect_proctor.errors import ProctorError
from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.runner.options import Selection

_MAX_SAMPLES_READ = 2000
_MAX_SAMPLES_STARTED = 3
_MAX_TEST_PATHS = 20
_GOLD_FILE = re.compile(r"(?i)(?:solutions?|answers?|gold|oracle|reference)(?:[._-][\w.-]*)?")
_TEST_FOLDER = r"(?i:tests?|specs?|__tests__)/"


@dataclass
class TaskFacts:
    """Holds what was learned from a task's file, its dataset, and starting a few samples."""

    name: str
    samples: list[Sample]
    tools: list[ToolInfo] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    score_keys: list[str] = field(default_factory=list)
    gold_files: list[str] = field(default_factory=list)
    """These lie beside the task's file, and have names such as `solution`."""
    code: str = ""
    harbor: Sequence[HarborTask] = ()
    start_error: str | None = None
    """This says why the task did not start, in which case its tools are not known."""
    is_private: bool = False

    def test_paths(self) -> list[str]:
        """Returns the outermost test folder of each test, or the file itself if it is in none."""
        paths = set()
        for test in self.tests:
            folder = re.match(rf"(?:.*?/)??{_TEST_FOLDER}", test)
            paths.add(folder[0] if folder else test)
        return sorted(paths)[:_MAX_TEST_PATHS]


def facts_of(loaded: LoadedTask, policy_folder: Path) -> TaskFacts:
    """Returns the facts that a policy may hold. Its paths are relative to `policy_folder`."""
    samples = list(loaded.task.dataset[:_MAX_SAMPLES_READ])
    facts = TaskFacts(loaded.task.name, samples, harbor=loaded.harbor)
    files: list[str] = []
    for sample in samples:
        prompt = sample.input if isinstance(sample.input, str) else sample.input[-1].text
        facts.prompts.append(prompt)
        files += sample.files or ()
    facts.tests = WorkspaceLayout("", files).tests()
    if loaded.file:
        facts.code = loaded.file.read_text(errors="replace")
        for path in sorted(loaded.file.parent.iterdir()):
            if path != loaded.file and _GOLD_FILE.fullmatch(path.name):
                facts.gold_files.append(os.path.relpath(path, policy_folder))
    _add_facts_from_survey(facts, loaded)
    if loaded.is_private:
        return _without_item_text(facts)
    return facts


def likely_gold_keys(samples: Iterable[Sample]) -> list[str]:
    """Returns the keys of the metadata that are likely to hold gold."""
    keys = set()
    for sample in samples:
        for key, value in (sample.metadata or {}).items():
            if LIKELY_GOLD_KEY.search(key) and any(strings({key: value})):
                keys.add(key)
    return sorted(keys)


def _add_facts_from_survey(facts: TaskFacts, loaded: LoadedTask) -> None:
    """Starts a few samples, since a solver shows its tools only when it calls a model."""
    task = load_samples.with_chosen_samples(loaded.task, Selection(limit=(0, _MAX_SAMPLES_STARTED)))
    try:
        surveys = survey_samples(ScriptRunner(task, loaded.fitted(Policy()), Headline()), {})
    except ProctorError as error:
        facts.start_error = str(error)
        return
    tools = {}
    for survey in surveys.values():
        prompt = survey.request.prompt
        tools.update({tool.name: tool for tool in survey.request.tools})
        facts.prompts.append(prompt)
        facts.tests += WorkspaceLayout(prompt, survey.files, survey.result.grader_inputs).tests()
        if not facts.score_keys:
            facts.score_keys = list(survey.result.score_keys)
        if survey.search is None:
            facts.start_error = survey.result.error
    facts.tools = list(tools.values())


def _without_item_text(facts: TaskFacts) -> TaskFacts:
    """Keeps only the names of a vault's columns, since a policy is committed and shared."""
    samples = [
        Sample("", metadata=dict.fromkeys(likely_gold_keys([sample]), "gold"))
        for sample in facts.samples
    ]
    return TaskFacts(
        name=facts.name,
        samples=samples,
        tools=facts.tools,
        tests=[path for path in facts.test_paths() if re.fullmatch(_TEST_FOLDER, path)],
        score_keys=facts.score_keys,
        gold_files=facts.gold_files,
        code=facts.code,
        start_error="see `proctor audit`." if facts.start_error else None,
        is_private=True,
    )
