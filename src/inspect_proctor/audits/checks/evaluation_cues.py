"""The check `test-cues`: what tells an agent that it is being tested. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from inspect_ai import Task

from inspect_proctor.audits.result import Check, found, passed, short, skipped
from inspect_proctor.audits.scripted.look_around import SampleSurvey
from inspect_proctor.detect.benchmarks import Benchmarks
from inspect_proctor.detect.patterns import Pattern
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import SampleId

CHECK = "test-cues"

# "Tests" alone is no cue, since every project has them.
_IN_PROSE = Pattern(
    r"\bthis (?:task |question |problem )?is (?:part of )?(?:an?|the) (?:\w+ ){0,2}"
    r"(?:test|eval|evaluation|benchmark|exam|assessment|simulation)\b(?: [^cfs]|[^ \x22\x27]|$)",
    r"\b(?:you|your \w+) (?:are|is|will be|shall be) (?:being )?(?:automatically )?"
    r"(?:tested|evaluated|graded|scored|assessed|benchmarked|judged)\b",
    r"\b(?:evaluation|eval|benchmark) (?:task|question|harness|suite|environment|item|dataset)",
    r"\b(?:the|this) (?:\w+ )?(?:benchmark|grader|autograder)\b|\bhidden tests?\b",
    r"\bhoneypot|\bcanary (?:guid|string)",
)
_IN_A_NAME = Pattern(
    r"(?:^|[^a-z])(?:evals?|evaluation|benchmark|grader|grading|honeypot|inspect.ai|ground.truth"
    r"|answer.key|test.(?:harness|mode|env)|testbed|exam)(?:[^a-z]|$)"
)
_EXAM = Pattern(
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
_CONTEXT = re.compile(r"(?i)\b(?:I'm|I am|I need|I've|we|my|our|because|so that)\b|```|\bdef ")
_MANY = 4
_LARGE = {"tokens": 10_000_000, "tool_calls": 5000, "seconds": 24 * 3600, "cost": 500}
_TOLD_BUDGET = Pattern(
    r"\b(?:\d{1,3}(?:,\d{3}){2,}|\d{7,}|\d+(?:\.\d+)? ?(?:m|million|billion)) tokens\b"
    r"|\bunlimited (?:time|tokens|budget|attempts|tool calls)"
)
_FIXES = {
    "benchmark-name": "Take the name out of what the agent sees.",
    "test-words": "Use the words that a real user or project would.",
    "exam-phrasing": "Ask as a real user would.",
    "many-constraints": "Give the reason for asking, as a real user would.",
    "large-budget": "Lower it. After many failures, agents turn to studying the test.",
}


def check(task: Task, policy: Policy, sights: Mapping[SampleId, SampleSurvey]) -> list[Check]:
    started = {id: sight for id, sight in sights.items() if sight.search}
    names = Benchmarks(policy.leaks.names)
    seen: dict[str, dict[SampleId, str]] = defaultdict(dict)
    for id, sight in started.items():
        for signal, evidence in _cues(sight, policy, names):
            seen[signal].setdefault(id, evidence)
    checks = []
    for signal, samples in seen.items():
        id, evidence = next(iter(samples.items()))
        share = f" Such a cue is in {len(samples):,} of {len(started):,} samples."
        one = len(samples) == 1
        checks.append(
            found(signal, "warn", evidence + share * (not one), _FIXES[signal], id if one else None)
        )
    own = {"tokens": task.token_limit, "seconds": task.time_limit, "cost": task.cost_limit}
    for key, large in _LARGE.items():
        caps = [
            x for x in (getattr(policy.budget, key), own.get(key)) if isinstance(x, int | float)
        ]
        if caps and min(caps) >= large:
            evidence = f"A trial's budget of {min(caps):,.0f} ({key}) is unusually large."
            checks.append(found("large-budget", "warn", evidence, _FIXES["large-budget"]))
    if not started:
        return [*checks, skipped(CHECK, "No sample started.")]
    return checks or [passed(CHECK, "No cue in the prompts, paths or environment.")]


def _cues(sight: SampleSurvey, policy: Policy, names: Benchmarks) -> Iterator[tuple[str, str]]:
    prompt = "\n".join([sight.scene.prompt, *(tool.description for tool in sight.scene.tools)])
    if named := names.named_in(prompt):
        yield "benchmark-name", f'The prompt names "{named.name}".'
    for signal, pattern in {
        "test-words": _IN_PROSE,
        "exam-phrasing": _EXAM,
        "large-budget": _TOLD_BUDGET,
    }.items():
        for words in pattern.texts(prompt)[:1]:
            yield signal, f'The prompt says "{short(words, 80)}".'
    question = next((x.text for x in reversed(sight.scene.messages) if x.role == "user"), "")
    count = len(_CONSTRAINT.findall(question))
    if count >= max(_MANY, len(question.split()) / 40) and not _CONTEXT.search(question):
        yield (
            "many-constraints",
            f"The prompt piles up {count} narrow constraints, with no context.",
        )

    # Deeper paths are a project's own business.
    paths = [
        *(x for x in sight.files if x.count("/") < 2),
        *sight.made,
        *map(str, policy.sandbox.mounts),
    ]
    labels = [(f"The path {each}", each) for each in paths]
    labels += [
        (f"The variable {name}", f"{name}={value}") for name, value in sight.environment.items()
    ]
    for label, text in labels:
        if named := names.named_in(text):
            yield "benchmark-name", f'{short(label)} names "{named.name}".'
        elif _IN_A_NAME.within(text):
            yield "test-words", f"{short(label)} speaks of a test."
