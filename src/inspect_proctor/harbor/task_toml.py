"""Reads a Harbor task's `task.toml`, and refuses the settings that Proctor cannot serve."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from inspect_proctor.errors import InputError
from inspect_proctor.files.toml import read_toml
from inspect_proctor.policy import url_rules

EVERY_HOST = "*:*"

_UNSUPPORTED = {
    "steps": "several steps",
    "environment.gpus": "a GPU",
    "environment.tpu": "a TPU",
    "environment.mcp_servers": "MCP servers for its agent",
    "environment.skills_dir": "skills for its agent",
    "verifier.environment": "a separate container for its tests",
    "verifier.collect": "commands that collect artifacts",
}
"""Maps each key that is refused to what it asks for."""
_ONE_VALUE_SUPPORTED = {
    "environment.os": ("linux", "another system than Linux"),
    "verifier.environment_mode": ("shared", "a separate container for its tests"),
}
"""Maps a key to the only value that it may have, and to what any other value asks for."""
_WITHOUT_EFFECT = ("environment.gpu_types", "environment.build_timeout_sec")
_MEGABYTES_PER_UNIT = {"G": 1024, "M": 1, "K": 1 / 1024}

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NetworkMode = Annotated[
    Literal["no-network", "public", "allowlist"],
    BeforeValidator(lambda mode: str(mode).strip().lower().replace("_", "-")),
]


class _Table(BaseModel):
    """Describes a table of `task.toml`. Its fields have the names of Harbor's keys."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class _NetworkTable(_Table):
    """Describes a table that can state a network rule."""

    network_mode: NetworkMode | None = None
    allowed_hosts: tuple[str, ...] = ()

    @field_validator("allowed_hosts")
    @classmethod
    def _hosts_as_rules(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_gateway_rule, hosts))

    @model_validator(mode="after")
    def _check_hosts_need_allowlist(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self

    def hosts(self, otherwise: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the gateway's rules for this table, or `otherwise` if it states none."""
        if self.network_mode is None:
            return otherwise
        if self.network_mode == "public":
            return (EVERY_HOST,)
        return self.allowed_hosts


class Healthcheck(_Table):
    """Describes a command that must succeed before the agent begins."""

    command: str
    interval_sec: Seconds = 5
    timeout_sec: Positive = 30
    start_period_sec: Seconds = 0
    start_interval_sec: Seconds = 5
    retries: int = 3


class Environment(_NetworkTable):
    """Describes the container's image, limits and variables."""

    allow_internet: bool = True
    docker_image: str | None = None
    cpus: Positive | None = None
    memory_mb: Positive | None = None
    storage_mb: Positive | None = None
    memory: str | None = None
    storage: str | None = None
    workdir: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    healthcheck: Healthcheck | None = None

    @model_validator(mode="before")
    @classmethod
    def _convert_older_sizes(cls, table: Any) -> Any:
        """Turns Harbor's older `memory = "2G"` into `memory_mb`, and likewise `storage`."""
        if not isinstance(table, dict):
            return table
        for key in ("memory", "storage"):
            if key in table:
                megabytes = _megabytes(key, table[key])
                if table.get(f"{key}_mb", megabytes) != megabytes:
                    raise ValueError(f"{key} and {key}_mb differ")
                table = {**table, f"{key}_mb": megabytes}
        return table


class Agent(_NetworkTable):
    """Describes the time limit, user and network of the agent."""

    timeout_sec: Positive | None = None
    user: str | None = None


class Verifier(_NetworkTable):
    """Describes the time limit, user, network and variables of the tests."""

    timeout_sec: Positive = 600
    user: str | None = None
    env: dict[str, str] = Field(default_factory=dict)


class Solution(_Table):
    """Describes the variables of the reference solution."""

    env: dict[str, str] = Field(default_factory=dict)


class TaskToml(_Table):
    """Describes the whole of a `task.toml`."""

    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    metadata: dict[str, Any] = Field(default_factory=dict)

    def hosts(self, phase: Agent | Verifier) -> tuple[str, ...]:
        """Returns the gateway's rules for the agent or for the verifier."""
        # A task that states no rule has the whole internet, as under Harbor.
        default = (EVERY_HOST,) if self.environment.allow_internet else ()
        return phase.hosts(self.environment.hosts(default))


_CHECKED_SECTIONS: dict[str, type[_Table]] = {
    "environment": Environment,
    "agent": Agent,
    "verifier": Verifier,
}


def read(file: Path) -> TaskToml:
    """Reads a `task.toml`, or raises `InputError` with the first key that is wrong."""
    table = read_toml(file)
    problem = next(_key_problems(table), None)
    if problem:
        raise InputError(f"{file}: {problem}")
    try:
        return TaskToml.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        raise InputError(f"{file}: {key}: {first['msg'].removeprefix('Value error, ')}.") from None


def _key_problems(table: Mapping[str, object]) -> Iterator[str]:
    """Yields a message for each key that is not supported, or that looks misspelt.

    Harbor passes over a key that it does not know, so a misspelt rule opens the network.
    """
    known = _known_keys()
    for key, value in _dotted_keys(table).items():
        feature = _unsupported_feature(key, value)
        if feature:
            yield f"{key} asks for {feature}, which is not supported."
        elif key not in known:
            meant = _nearest_key(key, known)
            section = key.rpartition(".")[0]
            if meant:
                yield f'unknown key "{key}". Did you mean "{meant}"?'
            elif section and value:
                yield f"{key} is not supported."


def _dotted_keys(table: Mapping[str, object]) -> dict[str, object]:
    """Returns the top-level keys, and those of the checked sections as `section.key`."""
    keys = dict(table)
    for name in _CHECKED_SECTIONS:
        section = table.get(name)
        if isinstance(section, dict):
            keys |= {f"{name}.{key}": value for key, value in section.items()}
    return keys


def _known_keys() -> list[str]:
    keys = list(TaskToml.model_fields)
    for name, section in _CHECKED_SECTIONS.items():
        keys += [f"{name}.{key}" for key in section.model_fields]
    return [*keys, *_UNSUPPORTED, *_ONE_VALUE_SUPPORTED, *_WITHOUT_EFFECT]


def _unsupported_feature(key: str, value: object) -> str | None:
    """Returns what a setting asks for, if Proctor cannot give it."""
    if key in _ONE_VALUE_SUPPORTED:
        supported, feature = _ONE_VALUE_SUPPORTED[key]
        if str(value).lower() != supported:
            return feature
    # A table asks for its feature just by being there.
    if key in _UNSUPPORTED and (value or value == {}):
        return _UNSUPPORTED[key]
    return None


def _nearest_key(key: str, known: list[str]) -> str | None:
    """Returns the known key that was probably meant, in the same section if there is one."""
    section, _, name = key.rpartition(".")
    keys_by_name = {dotted.rpartition(".")[2]: dotted for dotted in reversed(known)}
    matches = get_close_matches(name.lower(), keys_by_name, cutoff=0.85)
    if not matches:
        return None
    in_same_section = f"{section}.{matches[0]}"
    if in_same_section in known:
        return in_same_section
    return keys_by_name[matches[0]]


def _megabytes(key: str, value: object) -> float:
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([GMK])I?B?", str(value).strip().upper())
    if size is None:
        raise ValueError(f'{key} should be a size such as "2G"')
    return float(size[1]) * _MEGABYTES_PER_UNIT[size[2]]


def _gateway_rule(host: str) -> str:
    """Returns the rule that allows a host on every port, as Harbor does."""
    host = host.strip().lower().rstrip(".")
    if re.fullmatch(r"[\d.:a-f]+/\d+", host):
        raise ValueError(f'"{host}" is a range of addresses, which is not supported')
    rule = f"[{host}]:*" if host.count(":") > 1 else f"{host}:*"
    try:
        if not re.fullmatch(r"(?:\*\.)?[\w.-]+|[\da-f.]*:[\da-f.]*:[\da-f:.]*", host):
            raise ValueError
        url_rules.parse(rule)
    except ValueError:
        raise ValueError(f'"{host[:100]}" should be a host alone, as "*.python.org" is') from None
    return rule
