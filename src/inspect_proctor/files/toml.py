"""Reads a TOML file as people save it, and says where it is wrong."""

import re
import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from inspect_proctor.credentials import with_urls_masked, without_credentials
from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.files.read import read_text

MAX_BYTES = 2**20
MAX_DEPTH = 16
_SECRET_KEYS = ("args", "base_url", "proxy")
"""An error does not quote the values of these keys, since they may hold a credential."""

_HINTS = {
    "^```": "Remove the lines of backticks around it.",
    "[\u2018\u2019\u201c\u201d]": "Use straight quotes, not curly ones.",
    "[\u00a0\u200b\u202f]": "The line holds an invisible or non-breaking space.",
    r"\\": "Write paths with forward slashes.",
    r"(?i)=\s*(true|false|yes|no)\s*$": "Write true or false, in lower case.",
    r"=\s*\d+(,\d{3})+": "Write numbers without commas.",
    r"=\s*[^\s\"'\[{]": "Put text and sizes in quotes.",
}
"""A line that is not valid TOML gets the advice of the first pattern that it matches."""

Model = TypeVar("Model", bound=BaseModel)


class QuotedValueError(ValueError):
    """A validator raises this if its message quotes the bad item, so the value is not repeated."""


class InvalidKeysError(InputError):
    """Says what is wrong with a file's keys, one cause to a line."""

    def __init__(self, file: Path, causes: list[str], likeliest: str | None = None) -> None:
        super().__init__("\n".join(f"{file}: {cause}" for cause in causes))
        self.file = file
        self.cause = likeliest or causes[0]
        """This is the cause to give where there is room for only one."""

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        """A cluster's worker sends its errors to the driver, which needs only their text."""
        return InputError, (str(self),)


def read_toml(file: Path) -> dict[str, object]:
    """Returns a file's top table, or raises an `InputError` with a hint at what is wrong."""
    text = read_text(file, MAX_BYTES)
    # tomllib takes quadratic time over the parts of one dotted key.
    if re.search(rf"^[ \t\[]*(?:[\w\-\"' \t]++\.){{{MAX_DEPTH}}}[^=\]\n]*+[=\]]", text, re.M):
        raise _too_deep(file)
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise _too_deep(file) from error
    except ValueError as error:
        raise InputError(f"{file}: not valid TOML: {error}.{_hint(text, error)}") from error


def validated(model: type[Model], table: dict[str, object], file: Path) -> Model:
    """Checks a file's table against a model, or raises `InvalidKeysError`."""
    try:
        return model.model_validate(
            _with_plain_keys(table, model, file), context={"base": file.absolute().parent}
        )
    except ValidationError as error:
        problems = error.errors()[:10]
        causes = [_describe(model, problem) for problem in problems]
        unknown = [
            _describe(model, problem)
            for problem in problems
            if problem["type"] == "extra_forbidden"
        ]
        # A misspelt key is often why another one is missing or wrong.
        raise InvalidKeysError(file, causes, likeliest=(unknown or causes)[0]) from None


def _too_deep(file: Path) -> InputError:
    return InputError(f"{file}: nested deeper than the limit of {MAX_DEPTH} levels.")


def _hint(text: str, error: ValueError) -> str:
    """Returns advice on the line that tomllib stopped at, with a space before it, or nothing."""
    line_number = re.search(r"line (\d+)", str(error))
    if line_number:
        line = text.split("\n")[int(line_number[1]) - 1]
    else:  # The error is at the end of the file.
        line = text.rstrip().rpartition("\n")[2]
    for pattern, hint in _HINTS.items():
        if re.search(pattern, line):
            return f" {hint}"
    return ""


def _sections(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """Returns the fields of a model that are tables of their own."""
    kinds = {name: field.annotation for name, field in model.model_fields.items()}
    return {
        name: kind
        for name, kind in kinds.items()
        if isinstance(kind, type) and issubclass(kind, BaseModel)
    }


def _with_plain_keys(
    table: dict[str, object], model: type[BaseModel], file: Path
) -> dict[str, object]:
    """Returns the table with a key such as `Read-Only` spelled `read_only`."""
    sections = _sections(model)
    plain: dict[str, object] = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key in plain:
            raise InvalidKeysError(file, [f'"{key}" is set twice, once as "{written}". Keep one.'])
        if key in sections and isinstance(value, dict):
            value = _with_plain_keys(value, sections[key], file)
        plain[key] = value
    return plain


def _describe(model: type[BaseModel], problem: ErrorDetails) -> str:
    """Returns one of pydantic's errors as a sentence in the file's own terms."""
    path = [part for part in problem["loc"] if isinstance(part, str)]
    *parents, key = path
    table_name = f"[{'.'.join(path)}]"
    key_name = f'"{key}"'
    if parents:
        key_name += f" in [{'.'.join(parents)}]"
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key_name}. {_advice_on_unknown_key(model, parents, key)}"

    plain_causes = {
        "model_type": f"should be a table, written {table_name}",
        "tuple_type": "should be a list",
        "path_type": "should be a path in quotes",
        "missing": "has too few values",
        "too_long": "has too many values",
    }
    cause = plain_causes.get(problem["type"])
    if cause is None:
        cause = re.sub("^(Value error,|Input) ", "", problem["msg"])
    if problem["type"] == "value_error" and isinstance(problem["input"], dict):
        return f"{table_name} {cause}."
    is_quoted = isinstance(problem.get("ctx", {}).get("error"), QuotedValueError)
    if is_quoted or key in _SECRET_KEYS:
        return f"{key_name} {cause}."
    given = with_urls_masked(str(without_credentials(problem["input"])))
    return f"{key_name} {cause}. It is {given[:60]!r}."


def _advice_on_unknown_key(model: type[BaseModel], parents: list[str], key: str) -> str:
    for name, section in _sections(model).items():
        if key in section.model_fields:
            return f"It belongs in [{name}]."
    for parent in parents:
        model = _sections(model)[parent]
    return suggestion(key, model.model_fields)
