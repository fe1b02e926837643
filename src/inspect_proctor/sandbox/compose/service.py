"""The one service of a task, and whether it can run without an engine."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.images.config import ImageConfig

_KEEP_ALIVE = ("tail", "-f", "/dev/null")
_WRAPPERS = ("tini", "tini-static", "dumb-init", "docker-init", "env", "exec")
_SHELLS = ("sh", "bash", "ash", "dash", "zsh")
_PROMPTS = re.compile(r"cat|node|irb|jshell|R|python[\d.]*")
"""With no argument, these wait for input."""
_IDLE_STEP = re.compile(
    r"(?:(?:while|do|exec)\s+)*"
    r"(?:(?:\S*/)?(?:sleep|tail)(?:\s[^`$<>]*)?|trap\s.*|true|:|done|wait(?:\s+\$!)?|)"
)


class Build(NamedTuple):
    context: Path
    dockerfile: Path
    options: tuple[str, ...] = ()
    """For `docker build`."""


@dataclass(frozen=True)
class Service:
    """What a task says of its container. Where it says nothing, the image decides."""

    origin: str
    """Where it says so, for messages."""
    image: str | None = None
    build: Build | None = None
    may_pull: bool = True
    environment: tuple[tuple[str, str], ...] = ()
    working_dir: str = ""
    user: str = ""
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = _KEEP_ALIVE
    scratch: tuple[str, ...] = ()
    """Where it mounts volumes that start empty and end with the trial."""

    def check_idle(self, config: ImageConfig) -> None:
        """Refuse a container whose first process does more than keep it alive."""
        own = self.entrypoint is not None
        entrypoint = self.entrypoint if self.entrypoint is not None else config.entrypoint
        command = self.command if self.command is not None else () if own else config.command
        waits = is_idle(command)
        if not (is_idle([*entrypoint, *command]) or (waits and is_idle(entrypoint))):
            key, words = ("entrypoint", entrypoint) if waits else ("command", command)
            spare = "[]" if waits else "tail -f /dev/null"
            raise refusal(
                self.origin,
                f"its {key} to run ({' '.join(words)[:200]!r})",
                f"If it need not run, set `{key}: {spare}` in a compose file. Otherwise set",
            )


def refusal(origin: str, need: str, advice: str = "Set") -> InputError:
    return InputError(
        f"{origin} needs {need}, which a namespace sandbox cannot give. "
        f'{advice} sandbox.backend = "task".'
    )


def is_idle(words: Sequence[str]) -> bool:
    """Whether a command only waits."""
    words = [word for word in words if word]
    while words and posixpath.basename(words[0]) in _WRAPPERS:
        words = words[1:]
        while words and words[0].startswith("-"):
            words = words[1:]
    if not words:
        return True
    program, arguments = posixpath.basename(words[0]), words[1:]
    if program in _SHELLS:
        script = next((word for word in arguments if not word.startswith("-")), None)
        if script is None:
            return True
        steps = re.split(r"[;&|\n]+", re.sub(r"'[^'$`]*'|\"[^\"$`]*\"", "''", script))
        runs_text = any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in arguments)
        return runs_text and all(
            _IDLE_STEP.fullmatch(step.strip()) or posixpath.basename(step.strip()) in _SHELLS
            for step in steps
        )
    return program in ("sleep", "tail") or bool(_PROMPTS.fullmatch(program) and not arguments)
