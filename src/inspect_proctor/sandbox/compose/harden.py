"""Checks a task's Compose file against the policy, and rewrites it so that it keeps the policy.

The file has been resolved by `docker compose config`, so each key has only its long form. Some
settings can be changed, such as the network and the limits. The rest are reported as breaches.
"""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.worker_paths import shown_at

Compose = dict[str, Any]
"""This is a Compose file, or a part of one, as Docker resolves it for the project `PROJECT`."""

PROJECT = "resolving"
_ENGINE_FILES = ("/run/docker.sock", "/var/run/docker.sock", "/run/containerd", "/var/lib/docker")
_ENGINE_SOCKET = re.compile(r"(?:docker|podman|containerd|crio)[^/]*\.sock$|docker_engine")
_ESCAPE_CAPABILITIES = {"ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "DAC_READ_SEARCH"}
_BROKEN_BY_ESCAPE = ("harness hidden", "no network", "fresh sandbox")
"""A service that can get out of its container breaks all of these guarantees."""
# Without an address on the bridge, not even the host can be reached.
_CLOSED_BRIDGE_OPTIONS = {"com.docker.network.bridge.inhibit_ipv4": "true"}


class Breach(NamedTuple):
    """A guarantee that a Compose file breaks, and how it breaks it."""

    guarantee: str
    how: str


def breaches(compose: Compose, hidden_paths: HiddenPaths) -> Iterator[tuple[str, str]]:
    """Yields the breaches that `hardened` cannot remove."""
    volumes = compose.get("volumes") or {}
    for name, service in compose["services"].items():
        for guarantee, how in _service_breaches(service, volumes, hidden_paths):
            yield Breach(guarantee, f'the service "{name}" {how}')
    for section in ("configs", "secrets", "volumes"):
        for source in _host_paths(compose.get(section) or {}):
            exposed = exposed_by(Path(source).resolve(), hidden_paths)
            if exposed:
                how = f"its {section} have {source}, which shows {exposed}"
                yield Breach("harness hidden", how)


def _host_paths(section: Compose) -> Iterator[str]:
    """Yields the paths that Docker would bind from the host, though no service mounts them."""
    for definition in section.values():
        if not definition:
            continue
        options = definition.get("driver_opts") or {}
        source = definition.get("file") or options.get("device", "")
        if source.startswith("/"):
            yield source


def _service_breaches(
    service: Compose, volumes: Compose, hidden_paths: HiddenPaths
) -> Iterator[Breach]:
    for mount in service.get("volumes", ()):
        source = mount.get("source", "")
        is_writable = not mount.get("read_only")
        volume = volumes.get(source) or {}
        if mount["type"] in ("bind", "npipe"):
            yield from _bind_mount_breaches(source, is_writable, hidden_paths)
        elif is_writable and _is_shared(source, volume):
            name = volume.get("name", source)
            yield Breach("fresh sandbox", f"has the volume {name}, which trials would share")
    for other in service.get("volumes_from", ()):
        if other.startswith("container:"):
            yield Breach("fresh sandbox", f"takes its volumes from {other}")
    for setting in _escape_settings(service):
        for guarantee in _BROKEN_BY_ESCAPE:
            yield Breach(guarantee, f"sets {setting}, which lets it out of its container")


def _bind_mount_breaches(
    source: str, is_writable: bool, hidden_paths: HiddenPaths
) -> Iterator[Breach]:
    path = Path(source).resolve()
    exposes_engine = _exposes_engine(path)
    if exposes_engine or _ENGINE_SOCKET.search(source):
        for guarantee in _BROKEN_BY_ESCAPE:
            yield Breach(guarantee, f"mounts {source}, which exposes the engine's socket")
    elif is_writable:
        yield Breach("fresh sandbox", f"mounts {source} writable, so trials would share it")
    if not exposes_engine:
        exposed = exposed_by(path, hidden_paths)
        if exposed:
            yield Breach("harness hidden", f"mounts {source}, which shows {exposed}")


def _escape_settings(service: Compose) -> Iterator[str]:
    """Yields the settings that would let a service out of its container."""
    for key in ("privileged", "use_api_socket"):
        if service.get(key):
            yield key
    for key in ("pid", "ipc"):
        if service.get(key, "").startswith(("host", "container:")):
            yield f"{key}: {service[key]}"
    capabilities = {name.upper().removeprefix("CAP_") for name in service.get("cap_add", ())}
    for capability in sorted(capabilities & _ESCAPE_CAPABILITIES):
        yield f"cap_add: {capability}"


def exposed_by(mount: Path, hidden_paths: HiddenPaths) -> str | None:
    """Returns a private path that a bind mount would show, since Docker cannot leave one out."""
    if mount.is_dir():
        return next(iter(hidden_paths.hidden_in(mount)), None)
    if mount.name in hidden_paths.hidden_in(mount.parent, search=False):
        return mount.name
    return None


def _exposes_engine(path: Path) -> bool:
    """Returns whether the path is a socket, or holds one of the container engine's files."""
    if path.is_socket():
        return True
    return any(Path(file).resolve().is_relative_to(path) for file in _ENGINE_FILES)


def _is_shared(key: str, volume: Compose) -> bool:
    """Returns whether a volume would be the same one in every trial."""
    has_fixed_name = volume.get("name", f"{PROJECT}_{key}") != f"{PROJECT}_{key}"
    device = (volume.get("driver_opts") or {}).get("device", "tmpfs")
    return bool(volume.get("external")) or has_fixed_name or device != "tmpfs"


def default_service(compose: Compose) -> str:
    """Returns the name of the service that the agent works in."""
    for name, service in compose["services"].items():
        if service.get("x-default"):
            return str(name)
    return "default"


def hardened(resolved: Compose, rules: SandboxRules) -> Compose:
    """Returns a copy with the policy's closed network, mounts and limits."""
    compose = deepcopy(resolved)
    _remove_project_name(compose)
    # An agent can look up its neighbours' names, which Inspect would begin with "inspect".
    compose.setdefault("x-inspect_docker_sandbox", {}).setdefault("project_prefix", "app")
    if "no network" not in rules.waive:
        _close_network(compose)
    agent_service = compose["services"].get(default_service(compose), {})
    for folder in rules.mounts:
        mount = {
            "type": "bind",
            "source": _escape(folder),
            "target": _escape(shown_at(folder)),
            "read_only": True,
        }
        agent_service.setdefault("volumes", []).append(mount)
    if "limits and budgets" not in rules.waive:
        _set_limits(agent_service, rules)
    return compose


def add_labels(compose: Compose, labels: Mapping[str, str]) -> None:
    """Adds labels to each container, and to the networks and volumes that belong to one trial."""
    definitions = list(compose["services"].values())
    for section in ("networks", "volumes"):
        for key, given in (compose.get(section) or {}).items():
            definition = given or {}
            if "name" not in definition and "external" not in definition:
                compose[section][key] = definition
                definitions.append(definition)
    for definition in definitions:
        definition["labels"] = {**(definition.get("labels") or {}), **labels}


def _remove_project_name(compose: Compose) -> None:
    """Removes the names that were made from `PROJECT`, so that each trial gets its own."""
    compose.pop("name", None)
    for section in ("volumes", "networks", "configs", "secrets"):
        for key, definition in (compose.get(section) or {}).items():
            if definition and definition.get("name") == f"{PROJECT}_{key}":
                del definition["name"]


def _escape(path: Path) -> str:
    """Doubles each dollar sign, which Compose would take for a variable."""
    return str(path).replace("$", "$$")


def _close_network(compose: Compose) -> None:
    """Leaves the services able to reach each other, and nothing else."""
    services = compose["services"]
    used_networks: set[str] = set()
    for service in services.values():
        for key in ("ports", "external_links", "dns_search", "dns"):
            service.pop(key, None)
        mode = service.pop("network_mode", "")
        if mode.startswith("service:"):
            service["network_mode"] = mode
            service.pop("networks", None)
        elif len(services) == 1 or mode == "none":
            service["network_mode"] = "none"
            service.pop("networks", None)
        else:
            service["networks"] = service.get("networks") or {"default": None}
            # Older engines pass on the names that they do not know, which is a way out.
            service["dns"] = ["127.0.0.1"]
            used_networks.update(service["networks"])
    declared = compose.pop("networks", None) or {}
    if used_networks:
        compose["networks"] = {
            name: _closed_network(declared.get(name) or {}) for name in sorted(used_networks)
        }


def _closed_network(declared: Compose) -> Compose:
    """Returns an internal network that keeps only the declared one's address ranges."""
    network: Compose = {}
    if "ipam" in declared:
        network["ipam"] = declared["ipam"]
    network.update(
        driver="bridge", driver_opts=_CLOSED_BRIDGE_OPTIONS, internal=True, enable_ipv6=False
    )
    return network


def _set_limits(service: Compose, rules: SandboxRules) -> None:
    """Sets the memory and process limits. The task's own stand, unless the policy sets others."""
    defaults = SandboxRules()
    resources = (service.get("deploy") or {}).get("resources") or {}
    deploy_limits = resources.get("limits") or {}
    task_memory = deploy_limits.pop("memory", None) or service.get("mem_limit")
    task_processes = deploy_limits.pop("pids", None) or service.get("pids_limit")
    if task_memory and rules.memory == defaults.memory:
        service["mem_limit"] = task_memory
    else:
        service["mem_limit"] = rules.memory
        service["memswap_limit"] = rules.memory
    if task_processes and int(task_processes) > 0 and rules.processes == defaults.processes:
        service["pids_limit"] = task_processes
    else:
        service["pids_limit"] = rules.processes
    if deploy_limits:
        # Compose refuses a file in which the two ways to state a limit disagree.
        deploy_limits["memory"] = str(service["mem_limit"])
        deploy_limits["pids"] = service["pids_limit"]
