"""Collects a run's settings as text, so that `proctor compare` can say how two runs differ."""

import json
from collections.abc import Iterator, Mapping

from inspect_proctor.policy import Policy
from inspect_proctor.policy.field_types import format_size
from inspect_proctor.results.stored.records import Manifest
from inspect_proctor.sandbox.worker_paths import with_driver_paths
from inspect_proctor.transcripts.inspect_log.log_file import LogFile
from inspect_proctor.transcripts.json_values import JsonObject, as_object, as_string, objects_in

Settings = dict[tuple[str, str], str]
"""This holds the value of each setting, by its kind and its name."""

_RawSettings = dict[tuple[str, str], object]

INSPECT_LIMITS = (
    "message_limit",
    "turn_limit",
    "token_limit",
    "time_limit",
    "working_limit",
    "cost_limit",
)
"""These are the names of Inspect's own limits on a sample."""

DATASET_CONTENT = "dataset's content"
_SETTING_OF_FINGERPRINT = {
    "task": "code, with its scorers",
    "task's samples": DATASET_CONTENT,
    "workspace": "workspace",
}
OPAQUE_SETTINGS = (*_SETTING_OF_FINGERPRINT.values(), "leaks.canaries")
"""Their values are fingerprints or secrets, so a comparison says only that they differ."""

_RUN_PACING = ("max_samples", "max_sandboxes", "max_subprocesses", "retry_on_error")
_MODEL_PACING = ("max_connections", "max_retries", "timeout", "attempt_timeout")
_RESOURCE_KEY_PREFIXES = ("sandbox.memory", "sandbox.disk", "sandbox.processes", "budget.")
_GUARDS_STEP = "inspect_proctor/guards"
_PROCTOR_STEPS = (_GUARDS_STEP, "inspect_proctor/begin")


def settings_of(log: LogFile | None, policy: Policy | None, manifest: Manifest | None) -> Settings:
    """Returns a run's settings. An unknown one has no entry, and an unset one has "unset"."""
    settings: _RawSettings = {}
    if log:
        settings |= _log_settings(log)
    settings["policy", "sealed"] = "yes" if policy else "no"
    if policy:
        settings |= _policy_settings(policy)
    if manifest:
        for part, name in _SETTING_OF_FINGERPRINT.items():
            if part in manifest.fingerprints:
                settings["task", name] = manifest.fingerprints[part]
        # Where a workspace lies says nothing of what it holds.
        settings.pop(("policy", "sandbox.workspace"), None)
    return {key: _setting_text(value) for key, value in settings.items()}


def setting_text(value: object) -> str:
    """Returns a value as text, with paths as the user knows them even if a worker wrote the log."""
    if isinstance(value, str):
        return with_driver_paths(value)
    return with_driver_paths(json.dumps(value, sort_keys=True, default=str))


def flattened(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yields each value in nested dicts under its dotted key, such as "sandbox.memory"."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _setting_text(value: object) -> str:
    if value in (None, {}, [], ""):
        return "unset"
    return setting_text(value)


def _policy_settings(policy: Policy) -> _RawSettings:
    settings: _RawSettings = {}
    for name, value in flattened(policy.model_dump(mode="json")):
        if name in ("sandbox.memory", "sandbox.disk") and isinstance(value, int):
            value = format_size(value)
        if name.startswith("score."):
            settings["scorer", name] = value
        elif name.startswith(_RESOURCE_KEY_PREFIXES):
            settings["resources", name] = value
        else:
            settings["policy", name] = value
    return settings


def _log_settings(log: LogFile) -> _RawSettings:
    spec, plan = log.spec, as_object(log.header.get("plan"))
    settings: _RawSettings = {
        ("task", "name"): spec["task"],
        ("task", "version"): str(spec.get("task_version", 0)),
        ("task", "arguments"): spec.get("task_args"),
        ("task", "dataset"): as_object(spec.get("dataset")).get("name"),
    }
    commit = as_object(spec.get("revision")).get("commit")
    if commit:
        settings["software", "commit"] = commit
    settings |= _scorer_settings(spec)

    config = as_object(spec.get("config"))
    for name in (*INSPECT_LIMITS, *_RUN_PACING):
        settings["resources", name] = config.get(name)
    generation = as_object(spec.get("model_generate_config")) | as_object(plan.get("config"))
    for name in _MODEL_PACING:
        settings["resources", name] = generation.pop(name, None)
    solvers = [as_string(step.get("solver")) for step in objects_in(plan.get("steps"))]
    if _GUARDS_STEP not in solvers:
        settings["resources", "sandbox"] = spec.get("sandbox")
    for name, version in as_object(spec.get("packages")).items():
        settings["software", name] = version

    settings["agent", "model"] = spec["model"]
    settings["agent", "model arguments"] = spec.get("model_args")
    settings["agent", "model settings"] = generation
    settings["agent", "solver"] = ", ".join(name for name in solvers if name not in _PROCTOR_STEPS)
    settings["agent", "solver arguments"] = spec.get("solver_args")
    return settings


def _scorer_settings(spec: JsonObject) -> _RawSettings:
    scorers = objects_in(spec.get("scorers"))
    settings: _RawSettings = {}
    settings["scorer", "names"] = ", ".join(as_string(scorer.get("name")) for scorer in scorers)
    for part in ("options", "metadata"):
        settings["scorer", part] = [scorer[part] for scorer in scorers if scorer.get(part)]
    roles = as_object(spec.get("model_roles"))
    settings["scorer", "model roles"] = {
        role: as_object(config).get("model") for role, config in roles.items()
    }
    return settings
