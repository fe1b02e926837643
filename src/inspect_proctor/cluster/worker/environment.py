"""Puts a worker where the driver is: the same files, folder and settings, in its mirror."""

import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.driver.pack_files import listing
from inspect_proctor.cluster.protocol import Job, Mount
from inspect_proctor.cluster.worker.connection import DriverConnection
from inspect_proctor.cluster.worker.local_files import Mirror
from inspect_proctor.policy.schema import Policy, with_keys
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sealing import private_files

_own_listing = cache(listing)


def settle(job: Job, uplink: DriverConnection, mirror: Mirror) -> tuple[RunOptions, Policy]:
    """Returns the job's request and policy, with this machine's paths."""

    def unpack(parcel: int) -> None:
        mirror.unpack(parcel, lambda offset: uplink.ask(protocol.Fetch(parcel, offset)))

    for parcel in job.parcels:
        unpack(parcel)
    for mount in job.mounts:
        if not _use_own(mount, mirror):
            unpack(mount.parcel)
    mirror.of(job.cwd).mkdir(parents=True, exist_ok=True)
    os.chdir(mirror.of(job.cwd))
    (mirror.home / ".env").touch()  # Or Inspect would look further up, among the node's files.
    for name, value in job.environment.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    sys.path += [path for x in job.search_path if (path := str(mirror.of(x))) not in sys.path]
    private_files.conceal(*job.concealed, *map(mirror.of, job.concealed))
    return _request(job.request, mirror), _policy(job.policy, mirror)


def _use_own(mount: Mount, mirror: Mirror) -> bool:
    with mirror.turn("unpacking"):
        place = mirror.of(mount.folder)
        if os.path.lexists(place):
            return place.is_symlink() and place.readlink() == mount.folder
        if not mount.folder.is_dir() or _own_listing(mount.folder) != mount.listing:
            return False
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(mount.folder)
        return True


def _request(request: RunOptions, mirror: Mirror) -> RunOptions:
    def spec(text: str) -> str:
        """Relative paths need nothing, since the working folder is mirrored too."""
        paths = (text, text.rpartition("@")[0])
        is_sent = text.startswith("/") and any(
            x and os.path.exists(mirror.of(Path(x))) for x in paths
        )
        return str(mirror.of(Path(text))) if is_sent else text

    def moved(values: dict[str, object]) -> dict[str, object]:
        """A folder that is here too may be meant as it is written, as /tmp is."""
        return {
            name: spec(x) if isinstance(x, str) and not os.path.isdir(x) else x
            for name, x in values.items()
        }

    return replace(
        request,
        task=spec(request.task),
        task_args=moved(request.task_args),
        imports=tuple(map(mirror.of, request.imports)),
        solver=request.solver and spec(request.solver),
        solver_args=moved(request.solver_args),
        conditions=moved(request.conditions),
        pace=moved(request.pace),
    )


def _policy(policy: Policy, mirror: Mirror) -> Policy:
    def moved(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        return mirror.of(value) if isinstance(value, Path) else value

    sections = policy.model_dump(include={"sandbox", "leaks", "network"})
    keys = {
        f"{x}.{name}": moved(value) for x, each in sections.items() for name, value in each.items()
    }
    return with_keys(policy, keys)
