"""Writes out a sandbox's config and its files, since a provider can only read them from disk.

Each sandbox gets a folder that is named for its content, so no file ever has to be replaced.
"""

import atexit
import hashlib
import os
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from inspect_proctor.errors import InputError
from inspect_proctor.files import write
from inspect_proctor.files.destinations import check_folder
from inspect_proctor.files.kinds import FolderKind
from inspect_proctor.files.locks import lock_file
from inspect_proctor.vault.storage.contents import Files, SandboxFiles

_EXPORTED_SANDBOXES = FolderKind("a folder of sandboxes", marker="", records=())


def cache_folder() -> Path:
    """Returns the folder in which this user's runs keep their decrypted sandboxes."""
    return user_cache_path("proctor") / "sandboxes"


def path_in_cache(config: str | Path) -> Path | None:
    """Returns a config's path within the cache, or None if it did not come from a vault.

    That path follows from the sandbox's content, so it is the same for every user and machine.
    """
    root = cache_folder()
    if Path(config).is_relative_to(root):
        return Path(config).relative_to(root)
    return None


def config_for_run(sandbox: SandboxFiles, files: Files) -> Path:
    """Writes the sandbox to the user's cache, and returns the path of its config."""
    root = cache_folder()
    folder = root / folder_name(sandbox)
    try:
        _use_until_exit(root)
        _write(sandbox, files, folder)
    except OSError as error:
        raise write.failure(root, error) from error
    return _inside(folder, sandbox.config)


def write_for_export(sandboxes: Iterable[SandboxFiles], files: Files, root: Path) -> None:
    """Writes the sandboxes under `root`. If any would harm what is there, it writes none."""
    by_folder = {root / folder_name(sandbox): sandbox for sandbox in sandboxes}
    if not by_folder:
        return
    try:
        check_folder("The export's", root, _EXPORTED_SANDBOXES)
        for folder, sandbox in by_folder.items():
            _check_destinations(sandbox, files, folder)
        for folder, sandbox in by_folder.items():
            _write(sandbox, files, folder)
    except OSError as error:
        raise write.failure(root, error) from error


def folder_name(sandbox: SandboxFiles) -> str:
    return hashlib.sha256(msgspec.json.encode(sandbox, order="sorted")).hexdigest()[:16]


def _check_destinations(sandbox: SandboxFiles, files: Files, folder: Path) -> None:
    # Any of these folders may be a link to somewhere else.
    folders = {folder, *(_inside(folder, name) for name in sandbox.folders)}
    folders.update(_inside(folder, name).parent for name in sandbox.tree)
    for inner in sorted(folders):
        check_folder("The export's", inner, _EXPORTED_SANDBOXES)
    for name, digest in sandbox.tree.items():
        file = _inside(folder, name)
        if os.path.lexists(file) and not (file.is_file() and file.read_bytes() == files[digest]):
            raise InputError(
                f"{file} differs from the sandbox's file in the vault. Nothing was written. "
                "Move it, or export under another name."
            )


def _write(sandbox: SandboxFiles, files: Files, folder: Path) -> None:
    for name in sandbox.folders:
        _inside(folder, name).mkdir(parents=True, exist_ok=True)
    executable = set(sandbox.executable)
    for name, digest in sandbox.tree.items():
        file = _inside(folder, name)
        if not file.exists():
            write.replace(file, files[digest])
            # An image keeps these modes, whatever this user's umask is.
            file.chmod(0o755 if name in executable else 0o644)


def _inside(folder: Path, name: str) -> Path:
    if os.path.isabs(name) or ".." in name.split("/"):
        raise InputError(f"Cannot write {folder}: the vault names a file outside that folder.")
    return folder / name


@cache
def _use_until_exit(root: Path) -> None:
    """Keeps the folder for its owner alone. The last process that uses it empties it."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    root.chmod(0o700)
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    lock_file(descriptor, shared=True)
    atexit.register(_empty_if_last, root, descriptor)


def _empty_if_last(root: Path, descriptor: int) -> None:
    try:
        lock_file(descriptor, wait=False)
    except BlockingIOError:
        return
    for folder in root.glob("*"):
        shutil.rmtree(folder, ignore_errors=True)
