"""A Harbor task's `task.toml`, and what of it cannot be served."""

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
_OTHER_THAN = {
    "environment.os": ("linux", "another system than Linux"),
    "verifier.environment_mode": ("shared", "a separate container for its tests"),
}
_WITHOUT_EFFECT = ("environment.gpu_types", "environment.build_timeout_sec")
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Mode = Annotated[
    Literal["no-network", "public", "allowlist"],
    BeforeValidator(lambda mode: str(mode).strip().lower().replace("_", "-")),
]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class _Networked(_Table):
    network_mode: Mode | None = None
    allowed_hosts: tuple[str, ...] = ()

    @field_validator("allowed_hosts")
    @classmethod
    def _as_rules(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_rule, hosts))

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self

    def hosts(self, otherwise: tuple[str, ...]) -> tuple[str, ...]:
        """As rules of the gateway."""
        if self.network_mode is None:
            return otherwise
        return (EVERY_HOST,) if self.network_mode == "public" else self.allowed_hosts


class Healthcheck(_Table):
    command: str
    interval_sec: Seconds = 5
    timeout_sec: Positive = 30
    start_period_sec: Seconds = 0
    start_interval_sec: Seconds = 5
    retries: int = 3


class Environment(_Networked):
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
    def _older_sizes(cls, table: Any) -> Any:
        for key in ("memory", "storage") if isinstance(table, dict) else ():
            if key in table:
                size = re.fullmatch(
                    r"(\d+(?:\.\d+)?) ?([GMK])I?B?", str(table[key]).strip().upper()
                )
                if size is None:
                    raise ValueError(f'{key} should be a size such as "2G"')
                megabytes = float(size[1]) * _MEGABYTES[size[2]]
                if table.get(f"{key}_mb", megabytes) != megabytes:
                    raise ValueError(f"{key} and {key}_mb differ")
                table = {**table, f"{key}_mb": megabytes}
        return table


class Agent(_Networked):
    timeout_sec: Positive | None = None
    user: str | None = None


class Verifier(_Networked):
    timeout_sec: Positive = 600
    user: str | None = None
    env: dict[str, str] = Field(default_factory=dict)


class Solution(_Table):
    env: dict[str, str] = Field(default_factory=dict)


class TaskToml(_Table):
    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    metadata: dict[str, Any] = Field(default_factory=dict)

    def hosts(self, phase: Agent | Verifier) -> tuple[str, ...]:
        """A task that states no rule has the whole internet, as under Harbor."""
        unstated = (EVERY_HOST,) if self.environment.allow_internet else ()
        return phase.hosts(self.environment.hosts(unstated))


def read(file: Path) -> TaskToml:
    table = read_toml(file)
    if problem := next(_problems(table), None):
        raise InputError(f"{file}: {problem}")
    try:
        return TaskToml.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        raise InputError(f"{file}: {key}: {first['msg'].removeprefix('Value error, ')}.") from None


def _problems(table: Mapping[str, object]) -> Iterator[str]:
    """Harbor passes over a key that it does not know, so a misspelt rule opens the network."""
    sections: dict[str, type[_Table]] = {
        "environment": Environment,
        "agent": Agent,
        "verifier": Verifier,
    }
    given = dict(table)
    for name in sections:
        if isinstance(section := table.get(name), dict):
            given |= {f"{name}.{key}": value for key, value in section.items()}
    known = [
        *TaskToml.model_fields,
        *(f"{name}.{key}" for name, kind in sections.items() for key in kind.model_fields),
        *_UNSUPPORTED,
        *_OTHER_THAN,
        *_WITHOUT_EFFECT,
    ]
    for key, value in given.items():
        usual, what = _OTHER_THAN.get(key, (str(value).lower(), ""))
        if str(value).lower() != usual or (key in _UNSUPPORTED and (value or value == {})):
            yield f"{key} asks for {what or _UNSUPPORTED[key]}, which is not supported."
        elif key not in known:
            section, _, name = key.rpartition(".")
            names = {each.rpartition(".")[2]: each for each in reversed(known)}
            if near := get_close_matches(name.lower(), names, cutoff=0.85):
                meant = here if (here := f"{section}.{near[0]}") in known else names[near[0]]
                yield f'unknown key "{key}". Did you mean "{meant}"?'
            elif section and value:
                yield f"{key} is not supported."


def _rule(host: str) -> str:
    """Harbor allows a host on every port."""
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
