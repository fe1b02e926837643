"""Puts a part of a Harbor task into the sandbox."""

import codecs
import io
import posixpath
import tarfile
from pathlib import Path

from inspect_ai.util import ExecResult, SandboxUserUnsupportedError, sandbox

from inspect_proctor.harbor.folders import files_in

_UNPACK = 'mkdir -p "$1" && exec tar -xof - -C "$1"'
_NOT_FOUND = 127


async def as_root(script: str, *arguments: str, given: bytes | None = None) -> ExecResult[str]:
    """Or as the only user, where the sandbox has no other."""
    command = ["sh", "-c", script, "sh", *arguments]
    try:
        return await sandbox().exec(command, given, user="root")
    except SandboxUserUnsupportedError:
        return await sandbox().exec(command, given)


async def upload(folder: Path, target: str, *, first: str = ":") -> None:
    """`first` is a command to run before, since each visit to a container takes time."""
    files = {name: (_content(file), _mode(file)) for name, file in files_in(folder)}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, (data, mode) in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), mode
            archive.addfile(member, io.BytesIO(data))
    done = await as_root(f"{first} && {_UNPACK}", target, given=buffer.getvalue())
    if done.returncode == _NOT_FOUND:  # An image with no tar.
        paths = {posixpath.join(target, name): file for name, file in files.items()}
        for path, (data, _) in paths.items():
            await sandbox().write_file(path, data)
        programs = [path for path, (_, mode) in paths.items() if mode & 0o100]
        done = await as_root('[ $# = 0 ] || chmod 755 "$@"', *programs)
    if not done.success:
        raise OSError(f"cannot copy {folder.name}/ into the sandbox: {done.stderr.strip()[-200:]}")


def _content(file: Path) -> bytes:
    """A script that was saved on Windows would not start."""
    data = file.read_bytes()
    if file.suffix == ".sh" and data.partition(b"\n")[0].endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")
    return data.removeprefix(codecs.BOM_UTF8) if file.suffix == ".sh" else data


def _mode(file: Path) -> int:
    return 0o755 if file.suffix == ".sh" or file.stat().st_mode & 0o100 else 0o644
