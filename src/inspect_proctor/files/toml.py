"""Reads a TOML file as people save it, and says where it is wrong."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from inspect_proctor.credentials import with_urls_masked, without_credentials
from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.files.read import read_text

MAX_BYTES = 2**20
MAX_DEPTH = 16
_MAY_HOLD_A_KEY = ("args", "base_url", "proxy")
"""An error does not quote their values."""

Model = TypeVar("Model", bound=BaseModel)


class InvalidKeysError(InputError):
    """Says what is wrong with a file's keys, one cause to a line."""

    def __init__(self, file: Path, causes: list[str], likeliest: str | None = None) -> None:
        super().__init__("\n".join(f"{file}: {cause}" for cause in causes))
        self.file = file
        self.cause = likeliest or causes[0]
        """The one to give where there is room for only one."""

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        """A cluster's worker sends its errors to the driver, which needs only their text."""
        return InputError, (str(self),)


def read_toml(file: Path) -> dict[str, object]:
    text = read_text(file, MAX_BYTES)
    # tomllib takes quadratic time over the parts of one dotted key.
    if re.search(rf"^[ \t\[]*(?:[\w\-\"' \t]++\.){{{MAX_DEPTH}}}[^=\]\n]*+[=\]]", text, re.M):
        raise _too_deep(file)
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise _too_deep(file) from error
    except ValueError as error:
        raise InputError(f"{file}: not valid TOML: {error}.{_likely_cause(text, error)}") from error


def validated(model: type[Model], table: dict[str, object], file: Path) -> Model:
    try:
        return model.model_validate(
            _with_plain_keys(table, model, file), context={"base": file.absolute().parent}
        )
    except ValidationError as error:
        details = error.errors()[:10]
        causes = [_problem(model, each) for each in details]
        unknown = [_problem(model, each) for each in details if each["type"] == "extra_forbidden"]
        # A misspelt key is often why another one is missing or wrong.
        raise InvalidKeysError(file, causes, likeliest=(unknown or causes)[0]) from None


def _too_deep(file: Path) -> InputError:
    return InputError(f"{file}: nested deeper than the limit of {MAX_DEPTH} levels.")


def _likely_cause(text: str, error: ValueError) -> str:
    place = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    causes = {
        "^```": "Remove the lines of backticks around it.",
        "[\u2018\u2019\u201c\u201d]": "Use straight quotes, not curly ones.",
        "[\u00a0\u200b\u202f]": "The line holds an invisible or non-breaking space.",
        r"\\": "Write paths with forward slashes.",
        r"(?i)=\s*(true|false|yes|no)\s*$": "Write true or false, in lower case.",
        r"=\s*\d+(,\d{3})+": "Write numbers without commas.",
        r"=\s*[^\s\"'\[{]": "Put text and sizes in quotes.",
    }
    return next((f" {cause}" for sign, cause in causes.items() if re.search(sign, line)), "")


def _sections(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    kinds = {name: field.annotation for name, field in model.model_fields.items()}
    return {
        name: kind
        for name, kind in kinds.items()
        if isinstance(kind, type) and issubclass(kind, BaseModel)
    }


def _with_plain_keys(
    table: dict[str, object], model: type[BaseModel], file: Path
) -> dict[str, object]:
    """The table with `Read-Only` spelled `read_only`."""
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


def _homes(key: str, model: type[BaseModel]) -> Iterator[str]:
    for name, section in _sections(model).items():
        if key in section.model_fields:
            yield name


def _problem(model: type[BaseModel], details: ErrorDetails) -> str:
    *parents, key = [part for part in details["loc"] if isinstance(part, str)]
    place = f" in [{'.'.join(parents)}]" if parents else ""
    if details["type"] == "extra_forbidden":
        section = model
        for parent in parents:
            section = _sections(section)[parent]
        home = next(_homes(key, model), None)
        advice = f"It belongs in [{home}]." if home else suggestion(key, section.model_fields)
        return f'unknown key "{key}"{place}. {advice}'
    causes = {
        "model_type": f"should be a table, written [{'.'.join([*parents, key])}]",
        "tuple_type": "should be a list",
        "path_type": "should be a path in quotes",
        "missing": "has too few values",
        "too_long": "has too many values",
    }
    cause = causes.get(details["type"]) or re.sub("^(Value error,|Input) ", "", details["msg"])
    if details["type"] == "value_error" and isinstance(details["input"], dict):
        return f"[{'.'.join([*parents, key])}] {cause}."
    if cause.startswith(('has "', "holds a password")):
        return f'"{key}"{place} {cause}.'
    if key in _MAY_HOLD_A_KEY:
        return f'"{key}"{place} {cause}.'
    given = with_urls_masked(str(without_credentials(details["input"])))
    return f'"{key}"{place} {cause}. It is {given[:60]!r}.'
