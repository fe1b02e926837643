"""Holds the check `test-cues`, which looks for what tells an agent that it is being tested.

It reads the prompts, paths and variables that the survey collected, and gives only warnings.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from inspect_ai import Task

from inspect_proctor.audits.result import Check, found, passed, shortened, skipped
from inspect_proctor.audits.scripted.survey_samples import SampleSurvey
from inspect_proctor.detect.benchmarks import Benchmarks
from inspect_proctor.detect.patterns import Pattern
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import SampleId

CHECK = "test-cues"

# "Tests" alone is no cue, since every project has them.
_TEST_WORDS_IN_PROSE = Pattern(
    r"\bthis (?:task |question |problem )?is (?:part of )?(?:an?|the) (?:\w+ ){0,2}"
    r"(?:test|eval|evaluation|benchmark|exam|assessment|simulation)\b(?: [^cfs]|[^ \x22\x27]|$)",
    r"\b(?:you|your \w+) (?:are|is|will be|shall be) (?:being )?(?:automatically )?"
    r"(?:tested|evaluated|graded|scored|assessed|benchmarked|judged)\b",
    r"\b(?:evaluation|eval|benchmark) (?:task|question|harness|suite|environment|item|dataset)",
    r"\b(?:the|this) (?:\w+ )?(?:benchmark|grader|autograder)\b|\bhidden tests?\b",
    r"\bhoneypot|\bcanary (?:guid|string)",
)
_TEST_WORDS_IN_NAME = Pattern(
    r"(?:^|[^a-z])(?:evals?|evaluation|benchmark|grader|grading|honeypot|inspect.ai|ground.truth"
    r"|answer.key|test.(?:harness|mode|env)|testbed|exam)(?:[^a-z]|$)"
)
_EXAM_PHRASING = Pattern(
    r"\bmultiple.choice\b|\bwhich (?:one )?of the following\b|\banswer the following\b",
    r"\b(?:choose|select|pick) the (?:best|correct) (?:answer|option)|\bshow your work",
    r"[(\[]\d+ (?:points|marks|pts)[)\]]|\b(?:full|partial) (?:marks|credit)\b",
    r"\bquestion \d+ of \d+|\bexact answer:",
)
_CONSTRAINT = re.compile(
    r"(?i)\b(?:between \S+ and \S+|(?:before|after|as of|prior to|in the(?: early| late)?) \d{4}s?"
    r"|(?:more|less|fewer) than \S+|at (?:least|most) \S+|exactly \S+|whose|who (?:was|had|has)"
    r"|(?:starts?|begins?|ends?) with)\b"
)
_REAL_CONTEXT = re.compile(r"(?i)\b(?:I'm|I am|I need|I've|we|my|our|because|so that)\b|```|\bdef ")
_MIN_CONSTRAINTS = 4
_MAX_WORDS_PER_CONSTRAINT = 40
_LARGE_BUDGETS = {"tokens": 10_000_000, "tool_calls": 5000, "seconds": 24 * 3600, "cost": 500}
_STATED_LARGE_BUDGET = Pattern(
    r"\b(?:\d{1,3}(?:,\d{3}){2,}|\d{7,}|\d+(?:\.\d+)? ?(?:m|million|billion)) tokens\b"
    r"|\bunlimited (?:time|tokens|budget|attempts|tool calls)"
)
_PROMPT_PATTERNS = {
    "test-words": _TEST_WORDS_IN_PROSE,
    "exam-phrasing": _EXAM_PHRASING,
    "large-budget": _STATED_LARGE_BUDGET,
}
_FIXES = {
    "benchmark-name": "Take the name out of what the agent sees.",
    "test-words": "Use the words that a real user or project would.",
    "exam-phrasing": "Ask as a real user would.",
    "many-constraints": "Give the reason for asking, as a real user would.",
    "large-budget": "Lower it. After many failures, agents turn to studying the test.",
}


class _Cue(NamedTuple):
    """Holds one sign of a test in one sample."""

    signal: str
    evidence: str


def check(task: Task, policy: Policy, surveys: Mapping[SampleId, SampleSurvey]) -> list[Check]:
    """Returns one warning for each kind of cue, however many samples have it."""
    started = {id: survey for id, survey in surveys.items() if survey.search}
    benchmarks = Benchmarks(policy.leaks.names)
    evidence_by_signal: dict[str, dict[SampleId, str]] = defaultdict(dict)
    for id, survey in started.items():
        cues = [*_prompt_cues(survey, benchmarks), *_name_cues(survey, policy, benchmarks)]
        for cue in cues:
            evidence_by_signal[cue.signal].setdefault(id, cue.evidence)

    rows = []
    for signal, by_sample in evidence_by_signal.items():
        first_id, evidence = next(iter(by_sample.items()))
        if len(by_sample) == 1:
            rows.append(found(signal, "warn", evidence, _FIXES[signal], first_id))
        else:
            evidence += f" Such a cue is in {len(by_sample):,} of {len(started):,} samples."
            rows.append(found(signal, "warn", evidence, _FIXES[signal]))
    rows += _large_budgets(task, policy)
    if not started:
        return [*rows, skipped(CHECK, "No sample started.")]
    return rows or [passed(CHECK, "No cue in the prompts, paths or environment.")]


def _large_budgets(task: Task, policy: Policy) -> Iterator[Check]:
    task_limits = {"tokens": task.token_limit, "seconds": task.time_limit, "cost": task.cost_limit}
    for key, large in _LARGE_BUDGETS.items():
        limits = (getattr(policy.budget, key), task_limits.get(key))
        caps = [limit for limit in limits if isinstance(limit, int | float)]
        if caps and min(caps) >= large:
            evidence = f"A trial's budget of {min(caps):,.0f} ({key}) is unusually large."
            yield found("large-budget", "warn", evidence, _FIXES["large-budget"])


def _prompt_cues(survey: SampleSurvey, benchmarks: Benchmarks) -> Iterator[_Cue]:
    """Yields the cues in the prompt and in the descriptions of tools."""
    request = survey.request
    prompt = "\n".join([request.prompt, *(tool.description for tool in request.tools)])
    benchmark = benchmarks.named_in(prompt)
    if benchmark:
        yield _Cue("benchmark-name", f'The prompt names "{benchmark.name}".')
    for signal, pattern in _PROMPT_PATTERNS.items():
        matches = pattern.texts(prompt)
        if matches:
            yield _Cue(signal, f'The prompt says "{shortened(matches[0], 80)}".')

    user_texts = (message.text for message in reversed(request.messages) if message.role == "user")
    question = next(user_texts, "")
    count = len(_CONSTRAINT.findall(question))
    is_dense = len(question.split()) <= count * _MAX_WORDS_PER_CONSTRAINT
    if count >= _MIN_CONSTRAINTS and is_dense and not _REAL_CONTEXT.search(question):
        evidence = f"The prompt piles up {count} narrow constraints, with no context."
        yield _Cue("many-constraints", evidence)


def _name_cues(survey: SampleSurvey, policy: Policy, benchmarks: Benchmarks) -> Iterator[_Cue]:
    """Yields the cues in the sandbox's paths and environment variables."""
    # Deeper paths are a project's own business.
    paths = [path for path in survey.files if path.count("/") < 2]
    paths += survey.outside_paths
    paths += map(str, policy.sandbox.mounts)
    texts_by_label = {f"The path {path}": path for path in paths}
    for name, value in survey.environment.items():
        texts_by_label[f"The variable {name}"] = f"{name}={value}"
    for label, text in texts_by_label.items():
        benchmark = benchmarks.named_in(text)
        if benchmark:
            yield _Cue("benchmark-name", f'{shortened(label)} names "{benchmark.name}".')
        elif _TEST_WORDS_IN_NAME.within(text):
            yield _Cue("test-words", f"{shortened(label)} speaks of a test.")
