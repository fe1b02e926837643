"""The variables of a Harbor task, which may take their values from the host."""

import os
import re
import shlex
from collections.abc import Mapping

from inspect_proctor.errors import InputError

_FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}", re.DOTALL)
_USED = re.compile(r"(?<!\$)\$\{?(\w+)")
_SECRET_NAME = re.compile(
    r"(?i)API_?KEY|SECRET|PASSWORD|PASSWD|CREDENTIAL|(?:^|_)(?:KEY|TOKEN|PASS|PAT|AUTH)(?:$|_)"
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s]*:[^/@\s]+@")
_SHORTEST_MASKED = 8
"""A shorter value, such as 1 or true, is no key, and would be found all over the output."""


def resolved(variables: Mapping[str, str], where: str) -> dict[str, str]:
    """A value that is `${NAME}` or `${NAME:-DEFAULT}` is the host's."""
    values = dict(variables)
    for name, text in variables.items():
        if found := _FROM_HOST.fullmatch(text):
            if (value := os.environ.get(found[1], found[2])) is None:
                raise InputError(
                    f"{where}: {name} needs the variable {found[1]}, which is not set."
                )
            values[name] = value
    return values


def shell_preamble(variables: Mapping[str, str], where: str) -> str:
    """Returns shell code that exports the variables, and defines the filter `masked`.

    The filter puts `${NAME}` in the place of each value that came from the host. It runs in the
    sandbox, because the log keeps whatever a command prints. Send the code as bytes on standard
    input, which is the one part of a command that the log does not keep.
    """
    values = resolved(variables, where)
    lines = [f"export {shlex.quote(f'{name}={value}')}" for name, value in values.items()]
    from_host = [found[1] for text in variables.values() if (found := _FROM_HOST.fullmatch(text))]
    names = {part: name for name in from_host for part in os.environ.get(name, "").splitlines()}
    command = ["sed"]
    # The longest first, since one value may hold another.
    for part in sorted(names, key=len, reverse=True):
        if len(part) >= _SHORTEST_MASKED:
            command += ["-e", f"s/{_literal(part)}/${{{_literal(names[part])}}}/g"]
    masking = f"LC_ALL=C {shlex.join(command)}" if len(command) > 1 else "cat"
    return "\n".join([*lines, f"masked() {{ {masking}; }}", ""])


def _literal(text: str) -> str:
    """Escapes a text for sed."""
    return re.sub(r"[\\/.*\[^$&]", r"\\\g<0>", text)


def for_compose(variables: Mapping[str, str], where: str) -> dict[str, str]:
    """Compose fills in the host's values itself, so that they are written to no file."""
    resolved(variables, where)
    return {x: y if _FROM_HOST.fullmatch(y) else y.replace("$", "$$") for x, y in variables.items()}


def refuse_keys(variables: Mapping[str, object], where: str) -> None:
    """These are the agent's to read. In a Compose file, one with no value is the host's."""
    for name, text in variables.items():
        for used in [name] if text is None else _USED.findall(str(text)):
            value = os.environ.get(used)
            if value and (_SECRET_NAME.search(used) or _URL_WITH_PASSWORD.search(value)):
                raise InputError(
                    f"{where}: {name} would give the agent this machine's {used}. "
                    "Unset it, or move it to verifier.env."
                )
