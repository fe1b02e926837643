"""Makes a resolved Compose file keep the policy, or says why it cannot."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from inspect_proctor.policy.keys import SandboxRules
from inspect_proctor.sandbox.mirroring import shown_at
from inspect_proctor.sandbox.private import Privacy

Compose = dict[str, Any]
"""As `docker compose config` prints it for the project `PROJECT`."""

PROJECT = "resolving"
_ENGINE_FILES = ("/run/docker.sock", "/var/run/docker.sock", "/run/containerd", "/var/lib/docker")
_ENGINE = re.compile(r"(?:docker|podman|containerd|crio)[^/]*\.sock$|docker_engine")
_BREAKING_OUT = {"ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "DAC_READ_SEARCH"}
# Without an address on the bridge, not even the host can be reached.
_CLOSED = {"com.docker.network.bridge.inhibit_ipv4": "true"}


def breaches(compose: Compose, privacy: Privacy) -> Iterator[tuple[str, str]]:
    """Each guarantee that the file breaks, and how."""
    for name, service in compose["services"].items():
        for guarantee, how in _breaches(service, compose.get("volumes") or {}, privacy):
            yield guarantee, f'the service "{name}" {how}'
    for kind, source in _host_paths(compose):
        if hidden := exposed_by(Path(source).resolve(), privacy):
            yield "harness hidden", f"its {kind} have {source}, which shows {hidden}"


def _host_paths(compose: Compose) -> Iterator[tuple[str, str]]:
    """What Docker would bind from the host, though no service names it as a mount."""
    for kind in ("configs", "secrets", "volumes"):
        for each in filter(None, (compose.get(kind) or {}).values()):
            source = each.get("file") or (each.get("driver_opts") or {}).get("device", "")
            if source.startswith("/"):
                yield kind, source


def _breaches(service: Compose, volumes: Compose, privacy: Privacy) -> Iterator[tuple[str, str]]:
    for mount in service.get("volumes", ()):
        source, writable = mount.get("source", ""), not mount.get("read_only")
        volume = volumes.get(source) or {}
        if mount["type"] in ("bind", "npipe"):
            path = Path(source).resolve()
            if _is_engine(path) or _ENGINE.search(source):
                for guarantee in ("harness hidden", "no network", "fresh sandbox"):
                    yield guarantee, f"mounts {source}, which exposes the engine's socket"
            elif writable:
                yield "fresh sandbox", f"mounts {source} writable, so trials would share it"
            if not _is_engine(path) and (hidden := exposed_by(path, privacy)):
                yield "harness hidden", f"mounts {source}, which shows {hidden}"
        elif writable and _is_shared(source, volume):
            yield (
                "fresh sandbox",
                f"has the volume {volume.get('name', source)}, which trials would share",
            )
    for other in service.get("volumes_from", ()):
        if other.startswith("container:"):
            yield "fresh sandbox", f"takes its volumes from {other}"
    powers = {each.upper().removeprefix("CAP_") for each in service.get("cap_add", ())}
    keys = [key for key in ("privileged", "use_api_socket") if service.get(key)]
    keys += [
        f"{key}: {service[key]}"
        for key in ("pid", "ipc")
        if re.match("host|container:", service.get(key, ""))
    ]
    for key in [*keys, *(f"cap_add: {each}" for each in sorted(powers & _BREAKING_OUT))]:
        for guarantee in ("harness hidden", "no network", "fresh sandbox"):
            yield guarantee, f"sets {key}, which lets it out of its container"


def exposed_by(mount: Path, privacy: Privacy) -> str | None:
    """A private path that a bind mount would show, since nothing can be left out of one."""
    if not mount.is_dir():
        return mount.name if mount.name in privacy.hidden_in(mount.parent, search=False) else None
    return next(iter(privacy.hidden_in(mount)), None)


def _is_engine(path: Path) -> bool:
    return path.is_socket() or any(
        Path(each).resolve().is_relative_to(path) for each in _ENGINE_FILES
    )


def _is_shared(key: str, volume: Compose) -> bool:
    own = volume.get("name", f"{PROJECT}_{key}") == f"{PROJECT}_{key}"
    device = (volume.get("driver_opts") or {}).get("device", "tmpfs")
    return bool(volume.get("external") or not own or device != "tmpfs")


def default_service(compose: Compose) -> str:
    marked = (name for name, service in compose["services"].items() if service.get("x-default"))
    return next(marked, "default")


def hardened(resolved: Compose, rules: SandboxRules) -> Compose:
    compose = deepcopy(resolved)
    compose.pop("name", None)
    # So that each trial's project gives them names of its own.
    for kind in ("volumes", "networks", "configs", "secrets"):
        for key, each in (compose.get(kind) or {}).items():
            if each and each.get("name") == f"{PROJECT}_{key}":
                del each["name"]
    # An agent can look up its neighbours' names, which Inspect would begin with "inspect".
    compose.setdefault("x-inspect_docker_sandbox", {}).setdefault("project_prefix", "app")
    if "no network" not in rules.waive:
        _close_network(compose)
    agents = compose["services"].get(default_service(compose), {})
    for folder in rules.mounts:
        # Compose would take a dollar sign for a variable.
        source, target = (str(path).replace("$", "$$") for path in (folder, shown_at(folder)))
        mount = {"type": "bind", "source": source, "target": target, "read_only": True}
        agents.setdefault("volumes", []).append(mount)
    if "limits and budgets" not in rules.waive:
        _limit(agents, rules)
    return compose


def add_labels(compose: Compose, labels: Mapping[str, str]) -> None:
    """To each container, and to the networks and volumes that belong to one trial."""
    made = [*compose["services"].values()]
    for kind in ("networks", "volumes"):
        for key, each in (compose.get(kind) or {}).items():
            if not {"name", "external"} & (each or {}).keys():
                made.append(each or {})
                compose[kind][key] = made[-1]
    for each in made:
        each["labels"] = {**(each.get("labels") or {}), **labels}


def _close_network(compose: Compose) -> None:
    services, used = compose["services"], set()
    for service in services.values():
        for key in ("ports", "external_links", "dns_search", "dns"):
            service.pop(key, None)
        mode = service.pop("network_mode", "")
        if len(services) == 1 or mode == "none" or mode.startswith("service:"):
            service["network_mode"] = mode if mode.startswith("service:") else "none"
            service.pop("networks", None)
        else:
            service["networks"] = service.get("networks") or {"default": None}
            # Older engines pass on the names that they do not know, which is a way out.
            service["dns"] = ["127.0.0.1"]
            used |= set(service["networks"])
    declared = compose.pop("networks", None) or {}
    if used:
        compose["networks"] = {
            name: {
                **{
                    key: value for key, value in (declared.get(name) or {}).items() if key == "ipam"
                },
                "driver": "bridge",
                "driver_opts": _CLOSED,
                "internal": True,
                "enable_ipv6": False,
            }
            for name in sorted(used)
        }


def _limit(service: Compose, rules: SandboxRules) -> None:
    """The task's own limits stand, unless the policy sets others."""
    usual = SandboxRules()
    limits = ((service.get("deploy") or {}).get("resources") or {}).get("limits") or {}
    memory = limits.pop("memory", None) or service.get("mem_limit")
    processes = limits.pop("pids", None) or service.get("pids_limit")
    if not memory or rules.memory != usual.memory:
        service["mem_limit"] = service["memswap_limit"] = rules.memory
    else:
        service["mem_limit"] = memory
    keep = processes and int(processes) > 0 and rules.processes == usual.processes
    service["pids_limit"] = processes if keep else rules.processes
    if limits:
        limits |= {"memory": str(service["mem_limit"]), "pids": service["pids_limit"]}
