"""Finds Harbor tasks on the disk, and reads each."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.files.encoding import encoding_of
from inspect_proctor.harbor import task_toml as settings
from inspect_proctor.text import extract

MAX_TEXT = 16 * 2**20
MAX_DEPTH = 3
"""How far below a folder its tasks may lie. Harbor's cache keeps each under a digest."""

_CANARY_LINES = re.compile(r"(?i)\A\n*(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+")
_GUID = re.compile(r"(?i)canary[^\n]{0,80}?\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_HEREDOC = re.compile(r"<<-?[ \t]*[\\'\"]?([A-Za-z_]\w*)")


@dataclass(frozen=True)
class HarborTask:
    """One Harbor task, which is one sample."""

    id: str
    path: Path
    settings: settings.TaskToml
    instruction: str
    canaries: tuple[str, ...]
    gold: tuple[str, ...]
    """The texts in `solution/`, and the files that its scripts write out."""
    tests: str
    """All the text in `tests/`."""
    digest: str

    @property
    def has_solution(self) -> bool:
        return (self.path / "solution" / "solve.sh").is_file()


def root_of(path: Path) -> Path | None:
    """The folder, where the path is a Harbor task, its `task.toml`, or a folder of tasks."""
    if path.name == "task.toml" and path.is_file():
        return path.parent.resolve()
    if not path.is_dir():
        return None
    try:
        is_inspects = any(b"@task" in x.read_bytes() for x in path.glob("*.py") if x.is_file())
        if is_inspects and not (path / "instruction.md").exists():
            return None
        return path.resolve() if next(_tasks_in(path, MAX_DEPTH), None) else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {describe(error)}.") from error


def read_all(root: Path, exclude: Sequence[str] = ()) -> list[HarborTask]:
    """`exclude` has ids, with wildcards."""
    paths = list(_tasks_in(root, MAX_DEPTH))
    names = Counter(path.name for path in paths)
    ids = {x.name if names[x.name] == 1 else x.relative_to(root).as_posix(): x for x in paths}
    for pattern in exclude:
        if not any(fnmatchcase(id, pattern) for id in ids):
            raise InputError(
                f'-T exclude: there is no task "{pattern}". {suggestion(pattern, ids)}'
            )
    wanted = {id: x for id, x in ids.items() if not any(fnmatchcase(id, y) for y in exclude)}
    if not wanted:
        raise InputError(f"-T exclude leaves no task in {root}.")
    return [_read(id, path.resolve()) for id, path in wanted.items()]


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each file under a part of a task, by its path there. Links may not lead out of the task."""
    for inner, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        here = Path(inner)
        for path in (here, *(here / name for name in sorted(names))):
            real = Path(os.path.realpath(path))
            if not real.is_relative_to(folder.parent) or path.parent.resolve().is_relative_to(real):
                raise InputError(f"{path} is a link to {real}. Put a copy in its place.")
            if real.is_file():
                yield path.relative_to(folder).as_posix(), real


def written_by(script: str) -> Iterator[tuple[str, str]]:
    """Each here-document of a shell script: the line that begins it, and its text."""
    lines = iter(script.split("\n"))
    for line in lines:
        if "<<<" not in line and (found := _HEREDOC.search(line)):
            body: list[str] = []
            for each in lines:
                if each.strip() == found[1]:
                    yield line, "\n".join(body)
                    break
                body.append(each)


def _is_task(path: Path) -> bool:
    """One that lacks its task.toml is found too, so that it is not dropped in silence."""
    in_part = (path / "instruction.md").is_file() and (path / "tests" / "test.sh").is_file()
    return in_part or (path / "task.toml").is_file()


def _tasks_in(path: Path, depth: int) -> Iterator[Path]:
    if _is_task(path):
        yield path
    elif depth:
        for child in sorted(path.iterdir()):
            if child.name[0] != "." and child.is_dir() and os.access(child, os.R_OK | os.X_OK):
                yield from _tasks_in(child, depth - 1)


def _read(id: str, path: Path) -> HarborTask:
    if not (path / "task.toml").is_file():
        raise InputError(f"{path} has no task.toml, which a Harbor task needs.")
    read = settings.read(path / "task.toml")
    for name in ("instruction.md", "tests/test.sh"):
        if not (path / name).is_file():
            raise InputError(f"{path} has no {name}, which a Harbor task needs.")
    try:
        whole = _text(path / "instruction.md")
        solution, tests = ([_text(x) for _, x in files_in(path / y)] for y in ("solution", "tests"))
        digest = _digest(path)
    except OSError as error:
        raise InputError(f"Cannot read the task {id}: {describe(error)}.") from error
    if not (instruction := _CANARY_LINES.sub("", whole).strip()):
        raise InputError(f"{path / 'instruction.md'} is empty, or is not a text of up to 16MiB.")
    bodies = (body for text in solution for _, body in written_by(text))
    # What the instruction dictates is no secret.
    files = [x for x in bodies if any(line.strip() not in instruction for line in x.splitlines())]
    return HarborTask(
        id=id,
        path=path,
        settings=read,
        instruction=instruction,
        canaries=tuple({x: None for y in (whole, *solution, *tests) for x in _GUID.findall(y)}),
        gold=tuple(filter(None, (*solution, *files))),
        tests="\n".join(tests),
        digest=digest,
    )


def _text(file: Path) -> str:
    """Empty for a file that is no text, or is very large."""
    data = file.read_bytes() if file.stat().st_size <= MAX_TEXT else b""
    if extract.is_binary(data):
        return ""
    return re.sub("\r\n?", "\n", data.decode(encoding_of(data), "replace"))


def _digest(path: Path) -> str:
    """Of all that bears on a trial, so that a resumed run notices a change."""
    digest = hashlib.sha256()
    parts = (x for part in ("environment", "tests", "solution") for x in (path / part).rglob("*"))
    for file in sorted([path / "task.toml", *parts]):
        if file.is_file() and "__pycache__" not in file.parts:
            with file.open("rb") as stream:
                digest.update(os.fsencode(file.relative_to(path)) + b"\0")
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]
