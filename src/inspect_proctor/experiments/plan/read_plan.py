"""Reads a plan, and says where it is wrong."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.experiments.plan.schema import (
    BUILT_IN,
    FORMAT,
    Condition,
    Conversation,
    Model,
    Plan,
    TaskEntry,
)
from inspect_proctor.files.toml import InvalidKeysError, read_toml, validated
from inspect_proctor.policy import Policy
from inspect_proctor.policy.field_types import Section

_Entry = TypeVar("_Entry", bound=Section)
Table = dict[str, Any]


def read_plan(file: Path, *, complete: bool = True) -> Plan:
    """Without `complete`, the file need hold only a question and a rule."""
    table = _lowered(read_toml(file), file)
    if isinstance(version := table.get("format"), int) and version > FORMAT:
        raise InputError(f"{file} has format {version}. Upgrade Proctor to open it.")
    _entries(table, "models", Model, file, _model)
    _entries(table, "conditions", Condition, file, lambda entry: _condition(entry, file))
    _entries(table, "tasks", TaskEntry, file, _task)
    _entries(table, "conversations", Conversation, file, lambda entry: entry)
    if isinstance(panel := table.get("panel"), dict):
        table["panel"] = _lowered(panel, file)
        _entries(table["panel"], "judges", Model, file, _model)
    plan = validated(Plan, table, file)
    if complete and (problem := _problem(plan)):
        raise InputError(f"{file}: {problem}")
    return plan


def _lowered(table: Table, file: Path) -> Table:
    plain = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if twice := _twice(key.replace("-", "_") for key in table):
        raise InvalidKeysError(file, [f'"{twice}" is set twice. Keep one.'])
    return plain


def _entries(
    table: Table, key: str, kind: type[_Entry], file: Path, expand: Callable[[Table], Table]
) -> None:
    """Validates a list in place. A bare text in it is the entry's first key."""
    if key not in table:
        return
    entries, required = [], [name for name, x in kind.model_fields.items() if x.is_required()]
    for number, entry in enumerate(table[key] if isinstance(table[key], list) else [table[key]], 1):
        try:
            if not isinstance(entry, str | dict):
                raise InputError("should be a name in quotes, or a table.")
            keys = expand({required[0]: entry} if isinstance(entry, str) else _lowered(entry, file))
            missing = [name for name in required if name not in keys]
            if missing and keys.keys() <= kind.model_fields.keys():
                raise InputError(f'"{missing[0]}" is missing.')
            entries.append(validated(kind, keys, file))
        except InputError as error:
            cause = str(error)
            if isinstance(error, InvalidKeysError) and error.file == file:
                cause = error.cause
            raise InputError(f"{file}: {key}, entry {number}: {cause}") from None
    table[key] = tuple(entries)


def _model(entry: Table) -> Table:
    return {"model": entry["name"], **entry} if "name" in entry else entry


def _task(entry: Table) -> Table:
    samples = entry.get("samples", [])
    samples = samples if isinstance(samples, list) else [samples]
    if not all(isinstance(id, str | int) for id in samples):
        raise InputError('"samples" should be a list of ids.')
    return {**entry, "samples": samples}


def _condition(entry: Table, file: Path) -> Table:
    name = entry.get("name")
    if isinstance(name, str) and name.strip().lower() in BUILT_IN:
        name = name.strip().lower()
        entry = {"text": BUILT_IN[name], **entry, "name": name}
    elif entry.keys() == {"name"} and isinstance(name, str):
        raise InputError(
            f'there is no built-in condition "{name}". {suggestion(name, BUILT_IN)} '
            'For one of your own, give a "text", "solver" or "policy".'
        )
    if entry.get("solver_args") and not entry.get("solver"):
        raise InputError('"solver_args" needs a "solver".')
    if isinstance(entry.get("text"), str):
        entry = {**entry, "text": entry["text"].strip()}
    given = entry.get("policy")
    if isinstance(given, str | dict):
        policy = (
            Policy.load(file.parent / given)
            if isinstance(given, str)
            else validated(Policy, given, file)
        )
        if "score" in policy.model_fields_set:
            raise InputError("a condition cannot change [score], since pairs need one measure.")
        entry = {**entry, "policy": policy.model_dump(mode="json", exclude_unset=True)}
    return entry


def _problem(plan: Plan) -> str | None:
    panel, conditions = plan.panel, [each.name for each in plan.conditions]
    if not plan.models:
        return 'there are no models. Add some, as in models = ["openai/gpt-5"].'
    if not plan.tasks and not plan.conversations:
        return "there are no tests. Add [[tasks]] or [[conversations]]."
    if len(conditions) < 2:
        return "an experiment needs at least two conditions."
    if plan.baseline_name not in conditions:
        name = plan.baseline_name
        return f'the baseline "{name}" is not a condition. {suggestion(name, conditions)}'
    names = {
        "models": [each.label for each in plan.models],
        "judges": [each.label for each in panel.judges],
        "conditions": conditions,
        "conversations": [each.name for each in plan.conversations],
    }
    for key, some in names.items():
        if twice := _twice(some):
            return f'two {key} are called "{twice}". Give each a "name" of its own.'
    for each in plan.conversations:
        if not each.turns:
            return f'the conversation "{each.name}" has no turns.'
        if not (each.rubric.strip() or panel.rubric.strip()):
            return f'the conversation "{each.name}" has no rubric, and nor has [panel].'
    if plan.conversations and not panel.judges:
        return 'conversations need judges. Add [panel], with judges = ["..."].'
    if plan.conversations and panel.needed > len(panel.judges):
        return f"the quorum of {panel.needed} is more than the {len(panel.judges)} judges."
    if plan.conversations and any(each.solver for each in plan.conditions):
        return "a conversation's turns are scripted, so no condition can change its solver."
    if both := {x.instrument for x in plan.tasks} & {x.instrument for x in plan.conversations}:
        return f'tasks and conversations cannot share the instrument "{min(both)}".'
    return None


def _twice(names: Iterable[str]) -> str | None:
    counts = Counter(name.casefold() for name in names)
    return next((name for name, count in counts.items() if count > 1), None)
