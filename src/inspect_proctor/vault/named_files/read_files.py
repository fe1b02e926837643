"""Reads the files that samples name by path, so that a vault can hold them."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.vault_labels import VAULT_FILE
from inspect_proctor.vault.items.read_items import Entry
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.references import Reference
from inspect_proctor.vault.named_files.sandbox_needs import inline_config_has_paths, needs_of
from inspect_proctor.vault.storage.contents import Fields, Files, Held, SandboxFiles, Tree

MAX_FILE_BYTES = 2**28
MAX_TOTAL_BYTES = 3 * 2**28
"""In base64, this fills a vault."""
MAX_FOLDER_FILES = 100_000

_IF_CONTENT = " If that is the content itself, end it with a line break."


class FileReader:
    """Looks for each path in `folders`. It refuses two that differ, unless the first should win."""

    def __init__(self, folders: Sequence[Path], *, first_wins: bool = False) -> None:
        self.files: Files = {}
        self.taken: list[Path] = []
        """The files and folders that were read."""
        self._folders = list(dict.fromkeys(each.resolve() for each in folders))
        self._first_wins = first_wins
        self._trees: dict[Path, Tree] = {}
        self._total_bytes = 0

    def entry(self, entry: Entry) -> Entry:
        try:
            return entry._replace(held=self.held(entry.fields, _IF_CONTENT), files=self.files)
        except InputError as error:
            raise InputError(f"{entry.place}: {error}") from None

    def held(self, fields: Fields, advice: str = "") -> Held | None:
        """Raises `InputError` for a missing path. `advice` is for one that may be content."""
        if not references.has_references(fields):
            return None
        held = Held()
        try:
            for reference in references.references_in(fields):
                if (tree := self._tree_for(reference, advice)) is not None:
                    held.paths[reference.value] = tree
            held.sandbox = self._sandbox(references.sandbox_of(fields)[1])
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
        return held

    def _tree_for(self, reference: Reference, advice: str) -> Tree | None:
        column, value, _ = reference
        found = self._found(value, self._folders)
        if not found:
            if references.reads_as_path(reference):
                raise self._missing(column, value, "" if column == "input" else advice)
            try:
                references.bytes_of(value)
            except ValueError:
                raise InputError(f"{column} has a damaged data URL.") from None
            return None
        if column != "files" and found[0].is_dir():
            raise InputError(f"{column} names the folder {found[0]}, and needs a file.")
        _require_same(found, [self._tree(path) for path in found])
        return self._tree(found[0])

    def _sandbox(self, config: object) -> SandboxFiles | None:
        if isinstance(config, dict) and inline_config_has_paths(config):
            raise InputError("sandbox names paths in its config. Move that to a Compose file.")
        if not isinstance(config, str):
            return None
        # Inspect looks for a config beside the task first, and for other files where it was begun.
        found = self._found(config, self._folders[::-1] if self._first_wins else self._folders)
        if not found:
            if references.reads_as_path(Reference("files", config, "config")):
                raise self._missing("sandbox", config, "")
            return None
        sandboxes = [self._sandbox_files(path) for path in found]
        _require_same(found, sandboxes)
        return sandboxes[0]

    def _sandbox_files(self, config: Path) -> SandboxFiles:
        try:
            needed = needs_of(config)
        except ValueError as error:
            raise InputError(f"{config} {error}.") from None
        # A build's context may hold nothing that is needed, and still has to exist.
        visited = [Path(os.path.normpath(x)) for path in needed for x in _turning_points(path)]
        paths = [Path(os.path.normpath(path)) for path in needed]
        top = Path(
            os.path.commonpath([*visited, *(path.parent for path in paths if path.is_file())])
        )
        sandbox = SandboxFiles(os.path.relpath(config, top), {})
        for path in paths:
            if not path.exists():
                raise InputError(f"{config} needs {path}, which is missing.")
            for name, digest in self._tree(path).items():
                sandbox.tree[os.path.relpath(path / name, top)] = digest
        sandbox.executable = sorted(x for x in sandbox.tree if (top / x).stat().st_mode & 0o100)
        sandbox.folders = sorted({os.path.relpath(x, top) for x in visited if x.is_dir()})
        return sandbox

    def _found(self, value: str, folders: Sequence[Path]) -> list[Path]:
        if not references.could_be_path(value):
            return []
        path = os.path.expanduser(value.removeprefix("file://"))
        found = list(dict.fromkeys(x / path for x in folders if os.path.exists(x / path)))
        return found[:1] if self._first_wins else found

    def _missing(self, column: str, value: str, advice: str) -> InputError:
        folders = " or ".join(map(str, self._folders))
        return InputError(f"{column} names {value}, which is not in {folders}.{advice}")

    def _tree(self, path: Path) -> Tree:
        if path not in self._trees:
            if path.is_dir():
                tree = {str(x.relative_to(path)): self._read(x) for x in _files_under(path)}
            else:
                tree = {"": self._read(path)}
            self._trees[path] = tree
            self.taken.append(path)
        return self._trees[path]

    def _read(self, file: Path) -> str:
        size = file.stat().st_size
        if not file.is_file():
            raise InputError(f"{file} is not an ordinary file.")
        if str(file) != str(file).encode(errors="replace").decode():
            raise InputError(f"the name of a file in {file.parent} is not UTF-8.")
        if size > MAX_FILE_BYTES:
            raise InputError(f"{file} is over the limit of 256MiB for one file.")
        data = file.read_bytes()
        digest = hashlib.sha256(data).hexdigest()
        if digest not in self.files:
            self._total_bytes += size
            if self._total_bytes > MAX_TOTAL_BYTES:
                raise InputError(f"{file} takes the files over the limit of 768MiB in all.")
            self.files[digest] = data
        return digest


def _require_same(paths: Sequence[Path], contents: Sequence[object]) -> None:
    for path, content in zip(paths, contents, strict=True):
        if content != contents[0]:
            raise InputError(f"{paths[0]} and {path} differ, and either could be meant. Move one.")


def _turning_points(path: Path) -> Iterator[Path]:
    """Yields the path, and each folder from which it goes up with `..`."""
    yield path
    yield from (each.parent for each in path.parents if each.name == "..")


def _files_under(top: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    found: list[Path] = []
    count = 0
    for folder, folders, names in os.walk(top, onerror=refuse, followlinks=True):
        if VAULT_FILE in names:  # No agent may see a vault, and none should hold itself.
            folders.clear()
            continue
        found += (Path(folder, name) for name in names)
        count += len(names) + len(folders)
        if count > MAX_FOLDER_FILES:
            raise InputError(f"{top} is over the limit of {MAX_FOLDER_FILES:,} files in a folder.")
    return sorted(found)
