"""Keeps a policy or a plan at the defaults that its run began with, whatever today's are."""

from collections.abc import Mapping
from typing import Any, TypeVar

from inspect_proctor.policy.field_types import Section

Values = dict[str, Any]
"""These are a policy or a plan as JSON, with a table for each section."""

_Section = TypeVar("_Section", bound=Section)


def defaults_of(kind: type[Section]) -> Values:
    """Returns this release's defaults."""
    return kind().model_dump(mode="json")


def with_defaults(section: _Section, defaults: Values) -> _Section:
    """Returns a copy in which each key that the user did not set has its value in `defaults`.

    A key that was added since keeps today's default, and one that was deleted is passed over.
    """
    today = defaults_of(type(section))
    outdated = differences(merged(today, defaults), today)
    if not outdated:
        return section
    given = section.model_dump(mode="json", exclude_unset=True)
    copy = type(section).model_validate(merged(outdated, given))
    copy.__pydantic_private__ = section.__pydantic_private__
    _restore_unset_keys(copy, section)
    return copy


def _restore_unset_keys(copy: Section, original: Section) -> None:
    """Marks as unset in `copy` each key that is unset in `original`.

    An old default must not pass for the user's choice, since a Harbor task fills in unset keys.
    """
    copy.model_fields_set.intersection_update(original.model_fields_set)
    for name, value in copy:
        if isinstance(value, Section):
            _restore_unset_keys(value, getattr(original, name))


def differences(values: Values, defaults: Values) -> Values:
    """Returns the values that differ from their defaults. A key with no default is left out."""
    changed = {}
    for key, value in values.items():
        default = defaults.get(key, value)
        if isinstance(value, dict) and isinstance(default, dict):
            inner = differences(value, default)
            if inner:
                changed[key] = inner
        elif value != default:
            changed[key] = value
    return changed


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> Values:
    """Lays one set of values over another, section by section."""
    values = dict(below)
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            value = merged(values[key], value)
        values[key] = value
    return values
