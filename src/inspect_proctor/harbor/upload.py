"""Copies one of a Harbor task's subfolders, such as `tests/`, into the current sandbox."""

import codecs
import io
import posixpath
import stat
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from inspect_ai.util import ExecResult, SandboxUserUnsupportedError, sandbox

from inspect_proctor.harbor.folders import files_in

_UNPACK = 'mkdir -p "$1" && exec tar -xof - -C "$1"'
_COMMAND_NOT_FOUND = 127


class _File(NamedTuple):
    """Holds a file as the sandbox is to have it."""

    data: bytes
    mode: int


async def run_as_root(script: str, *arguments: str, stdin: bytes | None = None) -> ExecResult[str]:
    """Runs a shell script as root, or as the sandbox's only user if it has no other."""
    command = ["sh", "-c", script, "sh", *arguments]
    try:
        return await sandbox().exec(command, stdin, user="root")
    except SandboxUserUnsupportedError:
        return await sandbox().exec(command, stdin)


async def upload(folder: Path, target: str, *, run_first: str = ":") -> None:
    """Copies the files of `folder` to `target` in the sandbox.

    `run_first` is a command to run in the same call, since each call to a container takes time.
    """
    files = {name: _File(_content(file), _mode(file)) for name, file in files_in(folder)}
    result = await run_as_root(f"{run_first} && {_UNPACK}", target, stdin=_as_tar(files))
    if result.returncode == _COMMAND_NOT_FOUND:  # The image has no tar.
        result = await _write_one_by_one(files, target)
    if not result.success:
        error = result.stderr.strip()[-200:]
        raise OSError(f"cannot copy {folder.name}/ into the sandbox: {error}")


def _as_tar(files: Mapping[str, _File]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, file in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(file.data)
            member.mode = file.mode
            archive.addfile(member, io.BytesIO(file.data))
    return buffer.getvalue()


async def _write_one_by_one(files: Mapping[str, _File], target: str) -> ExecResult[str]:
    programs = []
    for name, file in files.items():
        path = posixpath.join(target, name)
        await sandbox().write_file(path, file.data)
        if file.mode & stat.S_IXUSR:
            programs.append(path)
    return await run_as_root('[ $# = 0 ] || chmod 755 "$@"', *programs)


def _content(file: Path) -> bytes:
    """Returns a file's bytes. A script saved on Windows is converted, or it would not start."""
    data = file.read_bytes()
    if file.suffix != ".sh":
        return data
    if data.partition(b"\n")[0].endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")
    return data.removeprefix(codecs.BOM_UTF8)


def _mode(file: Path) -> int:
    if file.suffix == ".sh" or file.stat().st_mode & stat.S_IXUSR:
        return 0o755
    return 0o644
