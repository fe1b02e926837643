"""Fills in a Harbor task's variables from the host, and keeps the host's secrets hidden."""

import os
import re
import shlex
from collections.abc import Mapping

from inspect_proctor.errors import InputError

_FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}", re.DOTALL)
_VARIABLE_USE = re.compile(r"(?<!\$)\$\{?(\w+)")
_SECRET_NAME = re.compile(
    r"(?i)API_?KEY|SECRET|PASSWORD|PASSWD|CREDENTIAL|(?:^|_)(?:KEY|TOKEN|PASS|PAT|AUTH)(?:$|_)"
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s]*:[^/@\s]+@")
_MIN_MASKED_LENGTH = 8
"""A shorter value, such as 1 or true, is no key, and would be found all over the output."""


def resolved(variables: Mapping[str, str], where: str) -> dict[str, str]:
    """Returns the variables, with the host's value for each `${NAME}` or `${NAME:-DEFAULT}`.

    `where` names the place in an error.
    """
    values = dict(variables)
    for name, text in variables.items():
        reference = _FROM_HOST.fullmatch(text)
        if reference is None:
            continue
        host_name, default = reference.groups()
        value = os.environ.get(host_name, default)
        if value is None:
            raise InputError(f"{where}: {name} needs the variable {host_name}, which is not set.")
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
    return "\n".join([*lines, f"masked() {{ {_masking_command(variables)}; }}", ""])


def for_compose(variables: Mapping[str, str], where: str) -> dict[str, str]:
    """Returns the variables as a Compose file has them.

    Compose fills in the host's values itself, so that they are written to no file.
    """
    resolved(variables, where)  # This raises if the host lacks one.
    return {
        name: text if _FROM_HOST.fullmatch(text) else text.replace("$", "$$")
        for name, text in variables.items()
    }


def refuse_host_secrets(variables: Mapping[str, object], where: str) -> None:
    """Raises `InputError` if variables that the agent can read would hold a secret of the host."""
    for name, text in variables.items():
        # In a Compose file, a variable with no value has the host's.
        host_names = [name] if text is None else _VARIABLE_USE.findall(str(text))
        for host_name in host_names:
            value = os.environ.get(host_name)
            if value and (_SECRET_NAME.search(host_name) or _URL_WITH_PASSWORD.search(value)):
                raise InputError(
                    f"{where}: {name} would give the agent this machine's {host_name}. "
                    "Unset it, or move it to verifier.env."
                )


def _masking_command(variables: Mapping[str, str]) -> str:
    """Returns a command that copies its input, with `${NAME}` for each value from the host."""
    names_by_line = {}
    for text in variables.values():
        reference = _FROM_HOST.fullmatch(text)
        if reference:
            for line in os.environ.get(reference[1], "").splitlines():
                names_by_line[line] = reference[1]
    arguments = []
    # The longest goes first, since one value may hold another.
    for line in sorted(names_by_line, key=len, reverse=True):
        if len(line) >= _MIN_MASKED_LENGTH:
            name = _escape_for_sed(names_by_line[line])
            arguments += ["-e", f"s/{_escape_for_sed(line)}/${{{name}}}/g"]
    if not arguments:
        return "cat"
    return f"LC_ALL=C sed {shlex.join(arguments)}"


def _escape_for_sed(text: str) -> str:
    return re.sub(r"[\\/.*\[^$&]", r"\\\g<0>", text)
