"""Marks which fields of a model may be published, and makes the copy that `--public` shows.

A field is private unless it is marked, so a new field stays out until someone has judged it:

    class Result(BaseModel):
        score: Public[float]
        task: PublicName[str]
        error: str | None
"""

import re
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from types import NoneType
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from pydantic import BaseModel

HIDDEN = "(left out)"
"""This stands in for text that may not be published."""

_Value = TypeVar("_Value")
_Model = TypeVar("_Model", bound=BaseModel)

_NAME = re.compile(r"[\w.:/@+=#,()\[\]-]{1,120}")
_MAX_SPACES_IN_NAME = 5


class _Marker(Enum):
    PUBLIC = "public"
    TEXT = "text"
    NAME = "name"


Public = Annotated[_Value, _Marker.PUBLIC]
"""Marks numbers and Proctor's own words. A model inside the field is copied by its own markers."""

PublicText = Annotated[_Value, _Marker.TEXT]
"""Marks text that a user may have written. Each string is published unless it holds a canary."""

PublicName = Annotated[_Value, _Marker.NAME]
"""Marks text as `PublicText` does, but a string is also hidden if it is more than a few words."""


class Canaries:
    """Finds canaries in text, whatever their case, spacing and punctuation."""

    def __init__(self, canaries: Iterable[str] = ()) -> None:
        self._canaries = [letters for letters in map(letters_of, canaries) if letters]

    def found_in(self, text: str) -> bool:
        if not self._canaries:
            return False
        letters = letters_of(text)
        return any(canary in letters for canary in self._canaries)


def public_copy(model: _Model, canaries: Canaries, /, **replacements: object) -> _Model:
    """Returns a copy of the model that holds only its marked fields.

    A private field gets its default, or else None or an empty value. `replacements` are values
    that the caller has made safe itself, and they are used as they are.
    """
    values = dict(replacements)
    for name, marker, make_blank in _fields_of(type(model)):
        if name in values:
            continue
        if marker:
            values[name] = _public_value(getattr(model, name), marker, canaries)
        elif make_blank:
            values[name] = make_blank()
    return type(model)(**values)


def is_plain_name(text: str) -> bool:
    """Returns whether the text is one short word, such as an id or a model's name."""
    return bool(_NAME.fullmatch(text))


def letters_of(text: str) -> str:
    """Returns the letters and digits of the text, in lower case."""
    return "".join(filter(str.isalnum, text.casefold()))


class _Field(NamedTuple):
    name: str
    marker: _Marker | None
    make_blank: Callable[[], object] | None
    """It makes the value for a private field that has no default."""


@cache
def _fields_of(model: type[BaseModel]) -> list[_Field]:
    fields = []
    for name, field in model.model_fields.items():
        marker = next((note for note in field.metadata if isinstance(note, _Marker)), None)
        make_blank = _blank_maker(field.annotation) if field.is_required() else None
        fields.append(_Field(name, marker, make_blank))
    return fields


def _blank_maker(annotation: Any) -> Callable[[], object] | None:
    """Returns None for a type with no empty value. The copy then fails, and so leaks nothing."""
    container = get_origin(annotation) or annotation
    if container in (str, list, dict):
        make_empty: Callable[[], object] = container
        return make_empty
    if NoneType in get_args(annotation):
        return NoneType
    return None


def _public_value(value: object, marker: _Marker, canaries: Canaries) -> object:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return _public_text(value, marker, canaries)
    if isinstance(value, BaseModel):
        return public_copy(value, canaries)
    if isinstance(value, list | tuple):
        return [_public_value(item, marker, canaries) for item in value]
    if isinstance(value, dict):
        return {
            _public_value(key, marker, canaries): _public_value(item, marker, canaries)
            for key, item in value.items()
        }
    raise TypeError(f"A {type(value).__name__} has no markers to say what in it is public.")


def _public_text(text: str, marker: _Marker, canaries: Canaries) -> str:
    if marker is _Marker.PUBLIC or not text:
        return text
    if marker is _Marker.NAME:
        is_name = text.count(" ") <= _MAX_SPACES_IN_NAME and is_plain_name(text.replace(" ", "_"))
        if not is_name:
            return HIDDEN
    return HIDDEN if canaries.found_in(text) else text
