"""Reads every object of a git repository, whether or not anything points at it."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from inspect_proctor.text.cpu_limit import UnreadableError

LIST_ALL = ("-c", "safe.directory=*", "cat-file", "--batch-all-objects", "--unordered", "--batch")


class GitObject(NamedTuple):
    """This is a blob, tree, commit or tag."""

    id: str
    kind: str
    data: bytes | None
    """This is None for an object that is over the limit."""


def objects_in(repository: Path, limit: int) -> Iterator[GitObject]:
    """Yields every object in the git folder `repository`. Raises `UnreadableError`."""
    environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": "none"}
    try:
        git = subprocess.Popen(
            ["git", f"--git-dir={repository}", *LIST_ALL],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
    except OSError as error:
        raise UnreadableError("git is not installed") from error
    with git:
        assert git.stdout is not None
        yield from parse_objects(git.stdout, limit)
    if git.returncode:
        raise UnreadableError("git cannot read it")


def parse_objects(stream: IO[bytes], limit: int) -> Iterator[GitObject]:
    """Yields the objects in the output of `git` with `LIST_ALL`. `limit` caps each one's bytes."""
    while header := stream.readline().decode(errors="replace").split():
        if len(header) != 3:
            raise UnreadableError(f"its object {header[0][:12]} is missing")
        object_id, kind, size = header[0], header[1], int(header[2])
        data = None
        if size <= limit:
            data = stream.read(size)
        else:
            _skip(stream, size)
        stream.read(1)  # A newline ends each object.
        yield GitObject(object_id, kind, data)


def _skip(stream: IO[bytes], size: int) -> None:
    while size > 0:
        skipped = stream.read(min(size, 2**20))
        if not skipped:
            return
        size -= len(skipped)
