"""Describes a task's one container, and checks that it can run without a container engine.

A namespace sandbox never starts the container's first process. So a service is accepted only if
that process would do nothing but keep the container alive.
"""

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
_INTERACTIVE_PROGRAMS = re.compile(r"cat|node|irb|jshell|R|python[\d.]*")
"""With no argument, these wait for input."""
_IDLE_STEP = re.compile(
    r"(?:(?:while|do|exec)\s+)*"
    r"(?:(?:\S*/)?(?:sleep|tail)(?:\s[^`$<>]*)?|trap\s.*|true|:|done|wait(?:\s+\$!)?|)"
)


class Build(NamedTuple):
    """This says how to build a service's image."""

    context: Path
    dockerfile: Path
    options: tuple[str, ...] = ()
    """These are passed to `docker build`."""


@dataclass(frozen=True)
class Service:
    """This is what a task says of its container. Where it says nothing, the image decides."""

    origin: str
    """Messages name this as the place where the service is defined."""
    image: str | None = None
    build: Build | None = None
    may_pull: bool = True
    environment: tuple[tuple[str, str], ...] = ()
    working_dir: str = ""
    user: str = ""
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = _KEEP_ALIVE
    scratch: tuple[str, ...] = ()
    """At these paths it mounts volumes that start empty and end with the trial."""

    def check_idle(self, config: ImageConfig) -> None:
        """Raises `InputError` if the container's first process does more than keep it alive."""
        entrypoint = config.entrypoint
        command = config.command
        if self.entrypoint is not None:
            # As in Compose, a service's own entrypoint also drops the image's command.
            entrypoint = self.entrypoint
            command = ()
        if self.command is not None:
            command = self.command

        if is_idle([*entrypoint, *command]):
            return
        if not is_idle(command):
            raise self._must_run("command", command, replacement="tail -f /dev/null")
        if not is_idle(entrypoint):
            raise self._must_run("entrypoint", entrypoint, replacement="[]")

    def _must_run(self, key: str, words: Sequence[str], replacement: str) -> InputError:
        return refusal(
            self.origin,
            f"its {key} to run ({' '.join(words)[:200]!r})",
            f"If it need not run, set `{key}: {replacement}` in a compose file. Otherwise set",
        )


def refusal(origin: str, need: str, advice: str = "Set") -> InputError:
    """Returns the error for a service that needs a real container. `advice` ends in "set"."""
    return InputError(
        f"{origin} needs {need}, which a namespace sandbox cannot give. "
        f'{advice} sandbox.backend = "task".'
    )


def is_idle(words: Sequence[str]) -> bool:
    """Returns whether a command only waits."""
    words = [word for word in words if word]
    while words and posixpath.basename(words[0]) in _WRAPPERS:
        words = words[1:]
        while words and words[0].startswith("-"):
            words = words[1:]
    if not words:
        return True
    program, arguments = posixpath.basename(words[0]), words[1:]
    if program in _SHELLS:
        return _is_idle_shell(arguments)
    if program in ("sleep", "tail"):
        return True
    return not arguments and _INTERACTIVE_PROGRAMS.fullmatch(program) is not None


def _is_idle_shell(arguments: Sequence[str]) -> bool:
    """Returns whether a shell with these arguments has no script, or one that only waits."""
    script = next((word for word in arguments if not word.startswith("-")), None)
    if script is None:
        return True
    if not any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in arguments):
        return False  # Without -c, the script is a file, which may do anything.
    without_quoted_text = re.sub(r"'[^'$`]*'|\"[^\"$`]*\"", "''", script)
    steps = [step.strip() for step in re.split(r"[;&|\n]+", without_quoted_text)]
    return all(_IDLE_STEP.fullmatch(step) or posixpath.basename(step) in _SHELLS for step in steps)
