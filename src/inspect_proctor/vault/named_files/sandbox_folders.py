"""Writes out a sandbox's config and its files, since a provider can only read them from disk."""

import atexit
import fcntl
import hashlib
import os
import shutil
from functools import cache
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from inspect_proctor.files import write as outputs
from inspect_proctor.vault.storage.contents import Files, SandboxFiles


def config_for_run(sandbox: SandboxFiles, files: Files) -> Path:
    """Returns the config's path, which is the same in every process so that a run can resume."""
    root = user_cache_path("proctor") / "sandboxes"
    try:
        _hold(root)
        return write(sandbox, files, root)
    except OSError as error:
        raise outputs.failure(root, error) from error


def write(sandbox: SandboxFiles, files: Files, parent: Path) -> Path:
    """Writes a folder that is named for its content, so nothing is replaced. Returns the config."""
    folder = parent / folder_name(sandbox)
    for name in sandbox.folders:
        _inside(folder, name).mkdir(parents=True, exist_ok=True)
    executable = set(sandbox.executable)
    for name, digest in sandbox.tree.items():
        file = _inside(folder, name)
        if not file.exists():
            outputs.replace(file, files[digest])
            # An image keeps these modes, whatever this user's umask is.
            file.chmod(0o755 if name in executable else 0o644)
    return _inside(folder, sandbox.config)


def folder_name(sandbox: SandboxFiles) -> str:
    return hashlib.sha256(msgspec.json.encode(sandbox, order="sorted")).hexdigest()[:16]


def _inside(folder: Path, name: str) -> Path:
    if os.path.isabs(name) or ".." in name.split("/"):
        raise PermissionError(0, "the vault names a file outside its sandbox's folder")
    return folder / name


@cache
def _hold(root: Path) -> None:
    """Keeps the folder for its owner alone. The last process that uses it empties it."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    root.chmod(0o700)
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    atexit.register(_empty_if_last, root, descriptor)


def _empty_if_last(root: Path, descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    for folder in root.glob("*"):
        shutil.rmtree(folder, ignore_errors=True)
