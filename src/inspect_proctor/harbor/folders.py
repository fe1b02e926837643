"""Finds the Harbor tasks in a folder, and reads each of them into a `HarborTask`."""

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
from inspect_proctor.harbor import task_toml
from inspect_proctor.text import extract

MAX_TEXT_BYTES = 16 * 2**20
MAX_DEPTH = 3
"""Tasks may lie this many levels below a folder. Harbor's cache keeps each under a digest."""

_CANARY_LINES = re.compile(r"(?i)\A\n*(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+")
_CANARY_GUID = re.compile(r"(?i)canary[^\n]{0,80}?\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_HEREDOC_START = re.compile(r"<<-?[ \t]*[\\'\"]?([A-Za-z_]\w*)")


@dataclass(frozen=True)
class HarborTask:
    """Holds what was read from one Harbor task's folder. It becomes one sample."""

    id: str
    path: Path
    settings: task_toml.TaskToml
    instruction: str
    canaries: tuple[str, ...]
    gold: tuple[str, ...]
    """These are the texts in `solution/`, and the files that its scripts write out."""
    tests: str
    """This is all the text in `tests/`."""
    digest: str
    """This changes whenever a file that bears on a trial does."""

    @property
    def has_solution(self) -> bool:
        return (self.path / "solution" / "solve.sh").is_file()


@dataclass(frozen=True)
class HereDocument:
    """A text that a shell script holds between `<<END` and `END`."""

    command: str
    """This is the line that begins it."""
    body: str


def harbor_root_of(path: Path) -> Path | None:
    """Returns the folder if the path is a Harbor task, its `task.toml`, or a folder of tasks."""
    if path.name == "task.toml" and path.is_file():
        return path.parent.resolve()
    if not path.is_dir():
        return None
    try:
        if _holds_inspect_task(path) and not (path / "instruction.md").exists():
            return None
        if next(_task_folders(path, MAX_DEPTH), None) is None:
            return None
        return path.resolve()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {describe(error)}.") from error


def read_all(root: Path, exclude: Sequence[str] = ()) -> list[HarborTask]:
    """Reads every task under `root`, except those whose id matches a pattern in `exclude`."""
    paths = _task_folders_by_id(root)
    for pattern in exclude:
        if not any(fnmatchcase(id, pattern) for id in paths):
            raise InputError(
                f'-T exclude: there is no task "{pattern}". {suggestion(pattern, paths)}'
            )
    wanted = [id for id in paths if not any(fnmatchcase(id, pattern) for pattern in exclude)]
    if not wanted:
        raise InputError(f"-T exclude leaves no task in {root}.")
    return [_read_task(id, paths[id].resolve()) for id in wanted]


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yields the relative name and real path of each file in a task's subfolder, such as `tests/`.

    Raises `InputError` for a link that leads out of the task, or into a loop.
    """
    for inner, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        here = Path(inner)
        for path in (here, *(here / name for name in sorted(names))):
            real = Path(os.path.realpath(path))
            if not real.is_relative_to(folder.parent) or path.parent.resolve().is_relative_to(real):
                raise InputError(f"{path} is a link to {real}. Put a copy in its place.")
            if real.is_file():
                yield path.relative_to(folder).as_posix(), real


def here_documents(script: str) -> Iterator[HereDocument]:
    """Yields each here-document of a shell script that has its closing line."""
    lines = iter(script.split("\n"))
    for command in lines:
        start = _HEREDOC_START.search(command)
        if start is None or "<<<" in command:
            continue
        body: list[str] = []
        for line in lines:
            if line.strip() == start[1]:
                yield HereDocument(command, "\n".join(body))
                break
            body.append(line)


def _holds_inspect_task(folder: Path) -> bool:
    return any(b"@task" in file.read_bytes() for file in folder.glob("*.py") if file.is_file())


def _is_task(path: Path) -> bool:
    # A task that lacks its task.toml is found too, so that it is not dropped in silence.
    has_other_files = (path / "instruction.md").is_file() and (path / "tests" / "test.sh").is_file()
    return has_other_files or (path / "task.toml").is_file()


def _task_folders(path: Path, depth: int) -> Iterator[Path]:
    if _is_task(path):
        yield path
    elif depth > 0:
        for child in sorted(path.iterdir()):
            if child.name[0] != "." and child.is_dir() and os.access(child, os.R_OK | os.X_OK):
                yield from _task_folders(child, depth - 1)


def _task_folders_by_id(root: Path) -> dict[str, Path]:
    """Names each task for its folder, or for its path where two folders have the same name."""
    paths = list(_task_folders(root, MAX_DEPTH))
    name_counts = Counter(path.name for path in paths)
    by_id = {}
    for path in paths:
        if name_counts[path.name] == 1:
            by_id[path.name] = path
        else:
            by_id[path.relative_to(root).as_posix()] = path
    return by_id


def _read_task(id: str, path: Path) -> HarborTask:
    if not (path / "task.toml").is_file():
        raise InputError(f"{path} has no task.toml, which a Harbor task needs.")
    settings = task_toml.read(path / "task.toml")
    for name in ("instruction.md", "tests/test.sh"):
        if not (path / name).is_file():
            raise InputError(f"{path} has no {name}, which a Harbor task needs.")
    try:
        whole_instruction = _read_text(path / "instruction.md")
        solution = _read_texts(path / "solution")
        tests = _read_texts(path / "tests")
        digest = _digest(path)
    except OSError as error:
        raise InputError(f"Cannot read the task {id}: {describe(error)}.") from error

    instruction = _CANARY_LINES.sub("", whole_instruction).strip()
    if not instruction:
        raise InputError(f"{path / 'instruction.md'} is empty, or is not a text of up to 16MiB.")
    canaries = []
    for text in (whole_instruction, *solution, *tests):
        canaries += _CANARY_GUID.findall(text)
    return HarborTask(
        id=id,
        path=path,
        settings=settings,
        instruction=instruction,
        canaries=tuple(dict.fromkeys(canaries)),
        gold=_gold_in(solution, instruction),
        tests="\n".join(tests),
        digest=digest,
    )


def _gold_in(solution: Sequence[str], instruction: str) -> tuple[str, ...]:
    """Returns the solution's texts, followed by the files that they write out."""
    gold = [text for text in solution if text]
    for text in solution:
        for document in here_documents(text):
            # What the instruction dictates is no secret.
            if any(line.strip() not in instruction for line in document.body.splitlines()):
                gold.append(document.body)
    return tuple(gold)


def _read_texts(folder: Path) -> list[str]:
    return [_read_text(file) for _, file in files_in(folder)]


def _read_text(file: Path) -> str:
    """Returns a file's text, which is empty if the file is binary or very large."""
    if file.stat().st_size > MAX_TEXT_BYTES:
        return ""
    data = file.read_bytes()
    if extract.is_binary(data):
        return ""
    return re.sub("\r\n?", "\n", data.decode(encoding_of(data), "replace"))


def _digest(path: Path) -> str:
    """Hashes the files that bear on a trial, so that a resumed run notices a change."""
    files = [path / "task.toml"]
    for subfolder in ("environment", "tests", "solution"):
        files += (path / subfolder).rglob("*")
    digest = hashlib.sha256()
    for file in sorted(files):
        if file.is_file() and "__pycache__" not in file.parts:
            with file.open("rb") as stream:
                digest.update(os.fsencode(file.relative_to(path)) + b"\0")
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]
