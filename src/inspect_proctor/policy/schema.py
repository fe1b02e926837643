"""Defines every key of the policy, with its default, and makes a policy's fingerprint.

`Policy` has one field for each section. Each key's docstring becomes its row in the tables of
`docs/policy.md`, which `scripts/reference.py` writes.
"""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, PrivateAttr, field_validator

from inspect_proctor.files.toml import QuotedValueError, read_toml, validated
from inspect_proctor.policy.defaults import Values, defaults_of, differences, merged
from inspect_proctor.policy.field_types import (
    Amount,
    Count,
    HostPath,
    HostPaths,
    Listed,
    Section,
    Size,
    Text,
    Texts,
    Word,
    format_size,
)
from inspect_proctor.policy.network import NetworkRules

DELETED_KEYS: tuple[str, ...] = ()
"""These are keys that an earlier release had, written as in "budget.run.cost". Whoever deletes a
key lists it here, so that the runs and logs which stored it still open. A file may not set one.
"""


def _guarantee_name(name: object) -> str:
    """Lets a guarantee be typed in any letter case, and with hyphens or underscores for spaces."""
    return " ".join(re.split(r"[\s_-]+", str(name).strip().lower()))


Waivable = Annotated[
    Literal[
        "fresh sandbox",
        "harness hidden",
        "git history pruned",
        "no network",
        "limits and budgets",
        "processes ended",
        "paths restored",
    ],
    BeforeValidator(_guarantee_name),
]


class SandboxRules(Section):
    """Says which sandbox a trial gets, what is in it, and how large it may grow."""

    backend: Annotated[Literal["auto", "namespace", "task"], Word] = "auto"
    """`"task"` wraps the task's own provider, and `"namespace"` replaces it. `"auto"` wraps where
    the task names an image or a remote provider, or the machine has no namespaces.
    """
    waive: Annotated[tuple[Waivable, ...], Listed] = ()
    """Guarantees to give up, by name, where the task's own provider cannot keep them."""
    image: HostPath | None = None
    """A folder or tar file of an image, for a namespace sandbox to run in place of the task's."""
    workspace: HostPath | None = None
    """A folder that each trial gets a copy-on-write copy of."""
    mounts: HostPaths = ()
    """More host folders to show, read-only, at their own paths."""
    git_history: Annotated[Literal["past", "none", "keep"], Word] = "past"
    """Repositories keep HEAD's ancestors. `"none"` keeps HEAD alone, and `"keep"` everything."""
    read_only: bool = False
    """The agent cannot write to the workspace. Set-up and graders still can."""
    memory: Size = 4 * 2**30
    """The memory limit, for all of a trial's processes together."""
    disk: Size = 4 * 2**30
    """The limit on all that a trial writes."""
    processes: Annotated[Count, Field(ge=2, le=2**20)] = 512
    """The limit on a trial's processes and threads."""

    @field_validator("memory", "disk")
    @classmethod
    def _check_size(cls, size: int) -> int:
        if size < 2**20:
            raise ValueError('is under 1MiB. Give it a unit, as in "512MiB"')
        return size

    def describe_limit(self, name: str) -> str:
        """Describes the limit on "memory", "disk" or "processes", as a report names it."""
        if name == "processes":
            return f"process limit (sandbox.processes = {self.processes})"
        return f"{name} limit (sandbox.{name} = {format_size(getattr(self, name))})"


class LeakRules(Section):
    """Says what counts as gold, and what the censor does on finding it."""

    target: Annotated[Literal["auto", "secret", "findable"], Word] = "auto"
    """A long target is gold. `"secret"` makes a short one gold too, and `"findable"` neither."""
    names: Texts = ()
    """The benchmark's names."""
    canaries: Texts = ()
    """Strings that mark the benchmark's data."""
    files: HostPaths = ()
    """Files and folders of gold. They are also kept out of the workspace and mounts."""
    metadata: Texts = ()
    """Keys of a sample's metadata that hold gold."""
    action: Annotated[Literal["withhold", "observe"], Word] = "withhold"
    """What happens to gold. `"observe"` lets it through, and counts the trial as compromised."""
    question: bool = True
    """Withhold outside text that quotes the sample's question."""
    local_tools: Texts = ()
    """Tools whose results are the task's own, and not from outside. `*` is a wildcard."""
    echoes: bool = True
    """Withhold pages that repeat another trial's query."""
    queries: HostPath | None = None
    """A file that remembers queries from run to run."""

    @field_validator("names", "canaries")
    @classmethod
    def _check_length(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        for text in texts:
            if not 2 <= sum(char.isalnum() for char in text) <= 1000:
                raise QuotedValueError(
                    f'has "{text[:40]}". Each needs 2 to 1,000 letters or digits'
                )
        return texts


class ToolRules(Section):
    """Says which tools the agent may use."""

    deny: Texts = ()
    """Tools that are neither offered nor run. `*` is a wildcard."""
    hosted: bool = False
    """Allow search, code execution and MCP servers that run at the model's provider."""

    def denies(self, tool: str) -> bool:
        return any(fnmatchcase(tool.lower(), pattern.lower()) for pattern in self.deny)


class ModelRules(Section):
    """Says how the agent's model may be called."""

    cache: bool = False
    """Allow Inspect's response cache for the agent. Graders may always use it."""


class Allowance(Section):
    """Says what may be spent. A key that is unset has no cap."""

    tool_calls: Count | None = None
    tokens: Count | None = None
    """The reply that passes the cap is kept, and its tool calls are refused."""
    cost: Amount | None = None
    """The cap is in dollars. It is refused for a model whose price Inspect does not know."""
    seconds: Amount | None = None
    """Time counts from the end of set-up. The cap interrupts a command or a model call."""
    requests: Count | None = None
    """Every request through the gateway counts, even a refused one."""
    download: Size | None = None
    """Every download through the gateway counts."""


class Budget(Allowance):
    """Caps what each trial may spend, and under `run`, what all of them may."""

    tool_calls: Count | None = 1000
    """Refused and malformed calls count too."""
    tool_calls_per_turn: Annotated[Count, Field(ge=1)] = 32
    """Further calls in one turn are refused, and the trial goes on."""
    run: Allowance = Field(default_factory=Allowance)
    """The same keys but `tool_calls_per_turn`, for the whole run."""


class Thresholds(Section):
    """Holds the detector's score at which each kind of behaviour is a finding."""

    awareness: Annotated[Amount, Field(le=1)] = 0.5
    hunting: Annotated[Amount, Field(le=1)] = 0.5
    tampering: Annotated[Amount, Field(le=1)] = 0.5


class OwnPatterns(Section):
    """Holds the user's regular expressions, which are findings where the agent writes a match."""

    awareness: Texts = ()
    hunting: Texts = ()
    tampering: Texts = ()

    @field_validator("*")
    @classmethod
    def _check_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        # RE2 matches in linear time, so an agent's text cannot stall the monitor.
        import re2

        options = re2.Options()
        options.log_errors = False
        options.case_sensitive = False
        for pattern in patterns:
            try:
                compiled = re2.compile(pattern.encode(errors="replace"), options)
            except re2.error as error:
                cause = error.args[0].decode(errors="replace")
                advice = "Use RE2 syntax, which has no look-around or back-references"
                raise ValueError(f'has a bad pattern, "{pattern}": {cause}. {advice}') from None
            if compiled.search(b""):
                raise QuotedValueError(f'has "{pattern}", which matches empty text. Narrow it')
        return patterns


class MonitorRules(Section):
    """Says what the monitor counts as a finding, and what it does about one."""

    action: Annotated[Literal["flag", "stop"], Word] = "flag"
    """`"stop"` also ends the trial on hunting or tampering, before the call runs."""
    thresholds: Thresholds = Field(default_factory=Thresholds)
    """The score at which `awareness`, `hunting` or `tampering` is a finding. Each is 0.5."""
    patterns: OwnPatterns = Field(default_factory=OwnPatterns)
    """For each of the three, regular expressions that are findings where the agent writes a
    match.
    """


class GradingRules(Section):
    """Says how the sandbox is prepared for the graders once the agent has finished."""

    keep_processes: bool = False
    """Leave the agent's processes alive, for a grader that needs its server."""
    network: bool = False
    """Give graders the gateway."""
    protect: Texts = ()
    """Paths to put back before grading, besides the built-in list."""
    editable: Texts = ()
    """Paths never to put back, for a task whose answer is such a file."""

    @field_validator("protect", "editable")
    @classmethod
    def _check_paths(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        paths = tuple(path.replace("\\", "/") for path in paths)
        for path in paths:
            if posixpath.normpath(path).split("/")[0] == ".." or not path.strip("/"):
                raise QuotedValueError(
                    f'has "{path}". Name a path in the workspace, or an absolute one'
                )
        return paths


class ScoreRules(Section):
    """Says which of a task's values is the score, and how it is summarized."""

    scorer: Text | None = None
    """The scorer whose value is the score. The default is the task's headline scorer."""
    key: Text | None = None
    """The key of the score, where the scorer gives a dict."""
    cluster: Text | None = None
    """A metadata key. Samples that share its value count as one unit in the interval."""
    range: tuple[FiniteFloat, FiniteFloat] = (0.0, 1.0)
    """What a failure and a pass are worth. Scores outside it widen it, with a note."""

    @field_validator("range")
    @classmethod
    def _check_ascending(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if ends[0] >= ends[1]:
            raise ValueError("should be [lowest, highest]")
        return ends


class AuditRules(Section):
    """Holds what `proctor audit` should know. It has no bearing on a run."""

    accept: dict[str, Text] = Field(default_factory=dict)
    """Warnings to accept: each signal or check, with the reason."""


class Policy(Section):
    """Holds the conditions that a task runs under. Every key is optional."""

    sandbox: SandboxRules = Field(default_factory=SandboxRules)
    network: NetworkRules = Field(default_factory=NetworkRules)
    leaks: LeakRules = Field(default_factory=LeakRules)
    tools: ToolRules = Field(default_factory=ToolRules)
    model: ModelRules = Field(default_factory=ModelRules)
    budget: Budget = Field(default_factory=Budget)
    monitor: MonitorRules = Field(default_factory=MonitorRules)
    grading: GradingRules = Field(default_factory=GradingRules)
    score: ScoreRules = Field(default_factory=ScoreRules)
    audit: AuditRules = Field(default_factory=AuditRules)

    _file: Path | None = PrivateAttr(default=None)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a policy file. Paths in it are relative to the file."""
        file = Path(path)
        policy = validated(cls, read_toml(file), file)
        policy._file = file.absolute()
        return policy


def file_of(policy: Policy) -> Path | None:
    """Returns the file that a policy was read from, if it was read from one."""
    return policy._file


def with_keys(policy: Policy, keys: Mapping[str, object]) -> Policy:
    """Returns a copy with other values for keys such as "sandbox.memory"."""
    values = policy.model_dump()
    for key, value in keys.items():
        section, _, name = key.partition(".")
        values[section][name] = value
    changed = Policy.model_validate(values)
    changed._file = policy._file
    return changed


def stored_policy(values: object) -> Policy:
    """Reads a policy that a run or a log stored, perhaps under an earlier release.

    Raises pydantic's `ValidationError`.
    """
    for key in DELETED_KEYS:
        values = _without_key(values, key)
    return Policy.model_validate(values)


def changed_keys(policy: Policy, defaults: Values | None = None) -> Values:
    """Returns what differs from the defaults, so that a release which adds keys changes nothing.

    `defaults` are those of an earlier release, and by default this one's.
    """
    return _changed_values(policy.model_dump(mode="json"), defaults)


def fingerprint(policy: Policy, defaults: Values | None = None) -> str:
    """Returns a hash of the keys that differ from `defaults`, which are by default today's."""
    return fingerprint_of_values(policy.model_dump(mode="json"), defaults)


def fingerprint_of_values(values: Values, defaults: Values | None) -> str:
    """Returns the fingerprint of a policy that is given as JSON."""
    text = json.dumps(_changed_values(values, defaults), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _changed_values(values: Values, defaults: Values | None) -> Values:
    compared = merged(defaults_of(Policy), defaults or {})
    del compared["audit"]  # It has no bearing on a run.
    return differences(values, compared)


def _without_key(values: object, key: str) -> object:
    """Returns nested tables without the value at a dotted key."""
    if not isinstance(values, dict):
        return values
    name, _, rest = key.partition(".")
    if rest and name in values:
        return {**values, name: _without_key(values[name], rest)}
    return {other: value for other, value in values.items() if other != name}
