"""Reads every object of a git repository, whether or not anything points at it."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from inspect_proctor.text.extract import UnreadableError

LIST_ALL = ("-c", "safe.directory=*", "cat-file", "--batch-all-objects", "--unordered", "--batch")


class GitObject(NamedTuple):
    id: str
    kind: str
    data: bytes | None
    """None for one that is over the limit."""


def objects_in(repository: Path, limit: int) -> Iterator[GitObject]:
    """`repository` is a git folder. Raises `UnreadableError`."""
    settings = {"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": "none"}
    try:
        git = subprocess.Popen(
            ["git", f"--git-dir={repository}", *LIST_ALL],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=settings,
        )
    except OSError as error:
        raise UnreadableError("git is not installed") from error
    with git:
        assert git.stdout is not None
        yield from parsed(git.stdout, limit)
    if git.returncode:
        raise UnreadableError("git cannot read it")


def parsed(stream: IO[bytes], limit: int) -> Iterator[GitObject]:
    """From the output of `git` with `LIST_ALL`."""
    while head := stream.readline().decode(errors="replace").split():
        if len(head) != 3:
            raise UnreadableError(f"its object {head[0][:12]} is missing")
        size, data = int(head[2]), None
        if size <= limit:
            data, size = stream.read(size), 0
        while size > 0 and (skipped := stream.read(min(size, 2**20))):
            size -= len(skipped)
        stream.read(1)
        yield GitObject(head[0], head[1], data)
