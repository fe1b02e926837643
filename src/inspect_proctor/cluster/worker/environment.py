"""Gives a worker the driver's files, working folder, variables and import paths.

The files lie under another root here, so the paths in the run's options and policy are translated.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.driver.pack_files import listing_fingerprint
from inspect_proctor.cluster.protocol import Job, Mount
from inspect_proctor.cluster.worker.connection import DriverConnection
from inspect_proctor.cluster.worker.local_files import UNPACK_LOCK, LocalFiles
from inspect_proctor.policy.schema import Policy, with_keys
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sealing import private_files

_cached_listing_fingerprint = cache(listing_fingerprint)


def set_up_process(job: Job, driver: DriverConnection, files: LocalFiles) -> None:
    """Fetches the job's files, and makes this process's settings those of the driver."""
    _fetch_files(job, driver, files)
    cwd = files.local_path(job.cwd)
    cwd.mkdir(parents=True, exist_ok=True)
    os.chdir(cwd)
    # Without this, Inspect would look for a `.env` further up, among the node's own files.
    (files.folder / ".env").touch()
    for name, value in job.environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for folder in job.import_paths:
        local_folder = str(files.local_path(folder))
        if local_folder not in sys.path:
            sys.path.append(local_folder)
    private_files.conceal(*job.concealed, *map(files.local_path, job.concealed))


def local_options(options: RunOptions, files: LocalFiles) -> RunOptions:
    """Returns the run's options with this node's paths."""
    solver = options.solver
    if solver:
        solver = _local_spec(solver, files)
    return replace(
        options,
        task=_local_spec(options.task, files),
        task_args=_local_arguments(options.task_args, files),
        imports=tuple(map(files.local_path, options.imports)),
        solver=solver,
        solver_args=_local_arguments(options.solver_args, files),
        conditions=_local_arguments(options.conditions, files),
        pace=_local_arguments(options.pace, files),
    )


def local_policy(policy: Policy, files: LocalFiles) -> Policy:
    """Returns the policy with this node's paths."""
    keys = {}
    sections = policy.model_dump(include={"sandbox", "leaks", "network"})
    for section, values in sections.items():
        for name, value in values.items():
            keys[f"{section}.{name}"] = _local_policy_value(value, files)
    return with_keys(policy, keys)


def _fetch_files(job: Job, driver: DriverConnection, files: LocalFiles) -> None:
    def unpack(bundle_id: int) -> None:
        files.unpack(bundle_id, lambda offset: driver.ask(protocol.FetchBundle(bundle_id, offset)))

    for bundle_id in job.bundle_ids:
        unpack(bundle_id)
    for mount in job.mounts:
        if not _link_to_nodes_own_folder(mount, files):
            unpack(mount.bundle_id)


def _link_to_nodes_own_folder(mount: Mount, files: LocalFiles) -> bool:
    """Links a mount to the node's folder at that path, if it matches. Returns whether it does."""
    with files.node_lock(UNPACK_LOCK):
        link = files.local_path(mount.folder)
        if os.path.lexists(link):
            return link.is_symlink() and link.readlink() == mount.folder
        if not mount.folder.is_dir():
            return False
        if _cached_listing_fingerprint(mount.folder) != mount.listing_fingerprint:
            return False
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(mount.folder)
        return True


def _local_spec(spec: str, files: LocalFiles) -> str:
    """Translates a path, or a spec such as `/file.py@name`, if that path was sent to this node."""
    if not spec.startswith("/"):
        return spec  # A relative path needs nothing, since the working folder was translated.
    for path in (spec, spec.rpartition("@")[0]):
        if path and os.path.exists(files.local_path(Path(path))):
            return str(files.local_path(Path(spec)))
    return spec


def _local_arguments(arguments: dict[str, object], files: LocalFiles) -> dict[str, object]:
    translated = dict(arguments)
    for name, value in arguments.items():
        # A folder that this node has too, such as /tmp, may be meant as it is written.
        if isinstance(value, str) and not os.path.isdir(value):
            translated[name] = _local_spec(value, files)
    return translated


def _local_policy_value(value: object, files: LocalFiles) -> object:
    if isinstance(value, tuple):
        return tuple(_local_policy_value(item, files) for item in value)
    if isinstance(value, Path):
        return files.local_path(value)
    return value
