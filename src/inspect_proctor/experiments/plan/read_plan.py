"""Reads an experiment's plan from a TOML file, and says where it is wrong."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.experiments.plan.schema import (
    BUILT_IN_CONDITIONS,
    FORMAT,
    Condition,
    Conversation,
    Model,
    Plan,
    TaskEntry,
)
from inspect_proctor.files.stored import check_format
from inspect_proctor.files.toml import InvalidKeysError, read_toml, validated
from inspect_proctor.policy import Policy
from inspect_proctor.policy.field_types import Section

_Entry = TypeVar("_Entry", bound=Section)
Table = dict[str, Any]
_Expand = Callable[[Table], Table]
"""Such a function writes out the short forms that one kind of entry may use."""


def read_plan(file: Path, *, complete: bool = True) -> Plan:
    """Returns the plan. Without `complete`, the file need hold only a question and a rule."""
    table = _with_normal_keys(read_toml(file), file)
    check_format(file, table.get("format"), FORMAT)
    _validate_list(table, "models", Model, file, _expand_model)
    _validate_list(table, "conditions", Condition, file, partial(_expand_condition, file=file))
    _validate_list(table, "tasks", TaskEntry, file, _expand_task)
    _validate_list(table, "conversations", Conversation, file)
    if isinstance(table.get("panel"), dict):
        table["panel"] = _with_normal_keys(table["panel"], file)
        _validate_list(table["panel"], "judges", Model, file, _expand_model)
    plan = validated(Plan, table, file)
    if complete:
        problem = _missing_part(plan) or _repeated_name(plan) or _conversation_problem(plan)
        if problem:
            raise InputError(f"{file}: {problem}")
    return plan


def _with_normal_keys(table: Table, file: Path) -> Table:
    """Returns the table with its own keys in lower case, and with underscores for hyphens."""
    repeated = _first_repeated(key.replace("-", "_") for key in table)
    if repeated:
        raise InvalidKeysError(file, [f'"{repeated}" is set twice. Keep one.'])
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def _validate_list(
    table: Table, key: str, kind: type[_Entry], file: Path, expand: _Expand | None = None
) -> None:
    """Replaces a list in the table with its validated entries. One entry needs no list."""
    if key not in table:
        return
    entries = []
    for number, entry in enumerate(_as_list(table[key]), 1):
        try:
            entries.append(_validated_entry(entry, kind, file, expand))
        except InputError as error:
            cause = str(error)
            if isinstance(error, InvalidKeysError) and error.file == file:
                cause = error.cause
            raise InputError(f"{file}: {key}, entry {number}: {cause}") from None
    table[key] = tuple(entries)


def _validated_entry(
    entry: object, kind: type[_Entry], file: Path, expand: _Expand | None
) -> _Entry:
    """Validates one entry. A bare text is the value of the entry's first required key."""
    required = [name for name, field in kind.model_fields.items() if field.is_required()]
    keys: Table
    if isinstance(entry, str):
        keys = {required[0]: entry}
    elif isinstance(entry, dict):
        keys = _with_normal_keys(entry, file)
    else:
        raise InputError("should be a name in quotes, or a table.")
    if expand:
        keys = expand(keys)
    missing = [name for name in required if name not in keys]
    # An unknown key may be the missing one mistyped, and `validated` suggests its spelling.
    if missing and keys.keys() <= kind.model_fields.keys():
        raise InputError(f'"{missing[0]}" is missing.')
    return validated(kind, keys, file)


def _as_list(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    return [value]


def _expand_model(entry: Table) -> Table:
    if "name" in entry:
        return {"model": entry["name"], **entry}
    return entry


def _expand_task(entry: Table) -> Table:
    samples = _as_list(entry.get("samples", []))
    if not all(isinstance(sample_id, str | int) for sample_id in samples):
        raise InputError('"samples" should be a list of ids.')
    return {**entry, "samples": samples}


def _expand_condition(entry: Table, file: Path) -> Table:
    name = entry.get("name")
    if isinstance(name, str) and name.strip().lower() in BUILT_IN_CONDITIONS:
        name = name.strip().lower()
        entry = {"text": BUILT_IN_CONDITIONS[name], **entry, "name": name}
    elif entry.keys() == {"name"} and isinstance(name, str):
        raise InputError(
            f'there is no built-in condition "{name}". {suggestion(name, BUILT_IN_CONDITIONS)} '
            'For one of your own, give a "text", "solver" or "policy".'
        )
    if entry.get("solver_args") and not entry.get("solver"):
        raise InputError('"solver_args" needs a "solver".')
    if isinstance(entry.get("text"), str):
        entry = {**entry, "text": entry["text"].strip()}
    if isinstance(entry.get("policy"), str | dict):
        entry = {**entry, "policy": _policy_keys(entry["policy"], file)}
    return entry


def _policy_keys(given: str | Table, file: Path) -> Table:
    """Returns the keys that a condition's policy sets. It is given as a path or as a table."""
    if isinstance(given, str):
        policy = Policy.load(file.parent / given)
    else:
        policy = validated(Policy, given, file)
    if "score" in policy.model_fields_set:
        raise InputError("a condition cannot change [score], since pairs need one measure.")
    return policy.model_dump(mode="json", exclude_unset=True)


def _missing_part(plan: Plan) -> str | None:
    conditions = [condition.name for condition in plan.conditions]
    if not plan.models:
        return 'there are no models. Add some, as in models = ["openai/gpt-5"].'
    if not plan.tasks and not plan.conversations:
        return "there are no tests. Add [[tasks]] or [[conversations]]."
    if len(conditions) < 2:
        return "an experiment needs at least two conditions."
    baseline = plan.baseline_name
    if baseline not in conditions:
        return f'the baseline "{baseline}" is not a condition. {suggestion(baseline, conditions)}'
    return None


def _repeated_name(plan: Plan) -> str | None:
    names_by_key = {
        "models": [model.label for model in plan.models],
        "judges": [judge.label for judge in plan.panel.judges],
        "conditions": [condition.name for condition in plan.conditions],
        "conversations": [conversation.name for conversation in plan.conversations],
    }
    for key, names in names_by_key.items():
        repeated = _first_repeated(names)
        if repeated:
            return f'two {key} are called "{repeated}". Give each a "name" of its own.'
    return None


def _conversation_problem(plan: Plan) -> str | None:
    if not plan.conversations:
        return None
    panel = plan.panel
    for conversation in plan.conversations:
        if not conversation.turns:
            return f'the conversation "{conversation.name}" has no turns.'
        if not (conversation.rubric.strip() or panel.rubric.strip()):
            return f'the conversation "{conversation.name}" has no rubric, and nor has [panel].'
    if not panel.judges:
        return 'conversations need judges. Add [panel], with judges = ["..."].'
    if panel.verdicts_needed > len(panel.judges):
        return f"the quorum of {panel.verdicts_needed} is more than the {len(panel.judges)} judges."
    if any(condition.solver for condition in plan.conditions):
        return "a conversation's turns are scripted, so no condition can change its solver."
    shared = {task.instrument for task in plan.tasks}
    shared &= {conversation.instrument for conversation in plan.conversations}
    if shared:
        return f'tasks and conversations cannot share the instrument "{min(shared)}".'
    return None


def _first_repeated(names: Iterable[str]) -> str | None:
    """Returns the first name that comes twice, whatever its letter case."""
    counts = Counter(name.casefold() for name in names)
    return next((name for name, count in counts.items() if count > 1), None)
