"""How a run was set up: what two runs may differ in, and how one departs from its task."""

import json
from collections.abc import Iterable, Iterator, Mapping

from inspect_proctor.policy import Policy
from inspect_proctor.policy.field_types import format_size
from inspect_proctor.results.stored.records import Departure, Manifest, Try
from inspect_proctor.sandbox.worker_paths import with_driver_paths
from inspect_proctor.transcripts.inspect_log.log_file import Log
from inspect_proctor.transcripts.json_values import Object, mapping, objects, string

Setup = dict[tuple[str, str], str]
"""The value of each setting, by its kind and name."""

LIMITS = tuple(f"{name}_limit" for name in ("message", "turn", "token", "time", "working", "cost"))

UNSHOWN = ("code, with its scorers", "dataset's content", "workspace", "leaks.canaries")
"""Settings whose value is a fingerprint or a secret. Only that they differ is told."""

_PACE = ("max_samples", "max_sandboxes", "max_subprocesses", "retry_on_error")
_PACE_OF_MODEL = ("max_connections", "max_retries", "timeout", "attempt_timeout")
_BACKENDS = {
    "namespace": "a namespace sandbox on the host's programs",
    "image": "a namespace sandbox on its image",
    "task": "the same, guarded",
}
_RESOURCES = ("sandbox.memory", "sandbox.disk", "sandbox.processes", "budget.")
_FINGERPRINTS = dict(zip(("task", "task's samples", "workspace"), UNSHOWN, strict=False))
_OUR_STEPS = ("inspect_proctor/guards", "inspect_proctor/begin")


def shown(value: object) -> str:
    """With paths as the user knows them, also where a worker of a cluster wrote the log."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
    return with_driver_paths(text)


def setup_of(log: Log | None, policy: Policy | None, manifest: Manifest | None) -> Setup:
    """A setting that is not known has no entry. One that is known to be unset has "unset"."""
    setup = dict(_of_log(log)) if log else {}
    setup["policy", "sealed"] = "yes" if policy else "no"
    for name, value in flattened(policy.model_dump(mode="json") if policy else {}):
        if name in ("sandbox.memory", "sandbox.disk") and isinstance(value, int):
            value = format_size(value)
        kind = "resources" if name.startswith(_RESOURCES) else "policy"
        setup["scorer" if name.startswith("score.") else kind, name] = value
    if manifest:
        marks = manifest.fingerprints
        setup |= {("task", new): marks[old] for old, new in _FINGERPRINTS.items() if old in marks}
        # Where a workspace lies says nothing of what it holds.
        setup.pop(("policy", "sandbox.workspace"), None)
    return {
        key: "unset" if value in (None, {}, [], "") else shown(value)
        for key, value in setup.items()
    }


def _of_log(log: Log) -> Iterator[tuple[tuple[str, str], object]]:
    spec, plan = log.spec, mapping(log.header.get("plan"))
    config = mapping(spec.get("config"))
    generation = mapping(spec.get("model_generate_config")) | mapping(plan.get("config"))
    yield ("task", "name"), spec["task"]
    yield ("task", "version"), str(spec.get("task_version", 0))
    yield ("task", "arguments"), spec.get("task_args")
    yield ("task", "dataset"), mapping(spec.get("dataset")).get("name")
    if commit := mapping(spec.get("revision")).get("commit"):
        yield ("software", "commit"), commit
    scorers = objects(spec.get("scorers"))
    yield ("scorer", "names"), ", ".join(string(each.get("name")) for each in scorers)
    yield ("scorer", "options"), [each["options"] for each in scorers if each.get("options")]
    yield ("scorer", "metadata"), [each["metadata"] for each in scorers if each.get("metadata")]
    roles = mapping(spec.get("model_roles"))
    yield ("scorer", "model roles"), {r: mapping(each).get("model") for r, each in roles.items()}
    yield from ((("resources", name), config.get(name)) for name in (*LIMITS, *_PACE))
    yield from ((("resources", name), generation.pop(name, None)) for name in _PACE_OF_MODEL)
    if _guards(log) is None:
        yield ("resources", "sandbox"), spec.get("sandbox")
    for name, version in mapping(spec.get("packages")).items():
        yield ("software", name), version
    yield ("agent", "model"), spec["model"]
    yield ("agent", "model arguments"), spec.get("model_args")
    yield ("agent", "model settings"), generation
    steps = [each for each in objects(plan.get("steps")) if each.get("solver") not in _OUR_STEPS]
    yield ("agent", "solver"), ", ".join(string(each.get("solver")) for each in steps)
    yield ("agent", "solver arguments"), spec.get("solver_args")


def departures_of(
    log: Log | None, policy: Policy | None, tries: Iterable[Try]
) -> Iterator[Departure]:
    """Those that a log and its policy show. Only `proctor run` knows what its flags replaced."""
    if log and (solver := string(log.spec.get("solver"))):
        yield Departure(name="solver", own="the task's", used=shown(solver))
    if policy is None:
        return
    if first := next((each.evidence for each in tries if each.evidence.provider), None):
        names = (
            ("memory", "processes") if first.backend == "task" else ("memory", "disk", "processes")
        )
        limits = ", ".join(map(policy.sandbox.limit, names))
        used = _BACKENDS.get(first.backend or "", "another")
        if "limits and budgets" not in policy.sandbox.waive:
            used += (
                f", with {'its own limits or else ' if first.backend == 'task' else ''}a {limits}"
            )
        yield Departure(name="sandbox", own=first.provider, used=used)
    if first and "no network" not in policy.sandbox.waive:
        network = policy.network
        hosts = ", ".join((*network.allow, *network.presets))
        reach = f"through the gateway, to {hosts}" if network.is_open else "none"
        yield Departure(name="network", own="that of its sandbox", used=reach)
    if policy.tools.deny:
        yield Departure(name="tools", own="all", used=f"without {', '.join(policy.tools.deny)}")
    caps = flattened({"budget": policy.budget.model_dump(mode="json")})
    used = ", ".join(f"{name} = {value}" for name, value in caps if value is not None)
    yield Departure(name="budgets", own=None, used=used)
    if policy.monitor.action == "stop":
        yield Departure(name="monitor", own=None, used="ends a trial that hunts or tampers")


def _guards(log: Log) -> Object | None:
    steps = objects(mapping(log.header.get("plan")).get("steps"))
    return next((mapping(s.get("params")) for s in steps if s.get("solver") == _OUR_STEPS[0]), None)


def flattened(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
