"""Reads the files that samples name by path, so that a vault can hold them."""

import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.vault_labels import VAULT_FILE
from inspect_proctor.vault.items.read_items import Entry
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.references import Reference
from inspect_proctor.vault.named_files.sandbox_needs import inline_config_has_paths, paths_needed_by
from inspect_proctor.vault.storage.contents import Fields, Files, FileTree, HeldFiles, SandboxFiles

MAX_FILE_BYTES = 2**28
MAX_TOTAL_BYTES = 3 * 2**28
"""This much fills a vault, once it is in base64."""
MAX_FOLDER_FILES = 100_000

_ADVICE_IF_CONTENT = " If that is the content itself, end it with a line break."


class FileReader:
    """Reads the files that samples name, and keeps each once.

    It looks for a path in each of `folders`. It refuses two that differ, unless `first_wins`.
    """

    def __init__(self, folders: Sequence[Path], *, first_wins: bool = False) -> None:
        self.files: Files = {}
        self.taken: list[Path] = []
        """These files and folders have been read."""
        self._folders = list(dict.fromkeys(folder.resolve() for folder in folders))
        self._first_wins = first_wins
        self._trees: dict[Path, FileTree] = {}
        self._total_bytes = 0

    def with_files(self, entry: Entry) -> Entry:
        """Returns the entry with the files that it names."""
        try:
            held = self.read_named_files(entry.fields, _ADVICE_IF_CONTENT)
        except InputError as error:
            raise InputError(f"{entry.place}: {error}") from None
        if held is None:
            return entry
        return entry._replace(stored_files=held, files=self.files)

    def read_named_files(self, fields: Fields, advice: str = "") -> HeldFiles | None:
        """Reads what one sample names. Returns None if none of its values can name a file.

        Raises `InputError` for a missing path, with the `advice` if it may be content instead.
        """
        if not references.has_references(fields):
            return None
        held = HeldFiles()
        try:
            for reference in references.references_in(fields):
                tree = self._read_reference(reference, advice)
                if tree is not None:
                    held.paths[reference.value] = tree
            held.sandbox = self._read_sandbox(references.sandbox_of(fields).config)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
        return held

    def _read_reference(self, reference: Reference, advice: str) -> FileTree | None:
        """Returns the file or folder that a value names, or None if it is no path."""
        column, value, _ = reference
        found = self._find(value, self._folders)
        if not found:
            if references.reads_as_path(reference):
                raise self._missing_error(column, value, "" if column == "input" else advice)
            try:
                references.bytes_of(value)
            except ValueError:
                raise InputError(f"{column} has a damaged data URL.") from None
            return None
        if column != "files" and found[0].is_dir():
            raise InputError(f"{column} names the folder {found[0]}, and needs a file.")
        _require_same(found, [self._read_tree(path) for path in found])
        return self._read_tree(found[0])

    def _read_sandbox(self, config: object) -> SandboxFiles | None:
        if isinstance(config, dict) and inline_config_has_paths(config):
            raise InputError("sandbox names paths in its config. Move that to a Compose file.")
        if not isinstance(config, str):
            return None
        # Inspect looks for a config beside the task first, and for other files where it was begun.
        folders = self._folders[::-1] if self._first_wins else self._folders
        found = self._find(config, folders)
        if not found:
            if references.reads_as_path(Reference("files", config, "config")):
                raise self._missing_error("sandbox", config, "")
            return None
        sandboxes = [self._read_config(path) for path in found]
        _require_same(found, sandboxes)
        return sandboxes[0]

    def _read_config(self, config: Path) -> SandboxFiles:
        """Reads a sandbox's config and what it needs, by path from the folder that holds it all."""
        needed = paths_needed_by(config)
        paths = [_normalized(path) for path in needed]
        # A build's context may hold nothing that is needed, and still has to exist.
        visited = paths + [folder for path in needed for folder in _folders_left_upward(path)]
        parents = [path.parent for path in paths if path.is_file()]
        top = Path(os.path.commonpath([*visited, *parents]))
        tree = {}
        for path in paths:
            if not path.exists():
                raise InputError(f"{config} needs {path}, which is missing.")
            for name, digest in self._read_tree(path).items():
                tree[os.path.relpath(path / name, top)] = digest
        return SandboxFiles(
            config=os.path.relpath(config, top),
            tree=tree,
            executable=sorted(name for name in tree if (top / name).stat().st_mode & stat.S_IXUSR),
            folders=sorted({os.path.relpath(path, top) for path in visited if path.is_dir()}),
        )

    def _find(self, value: str, folders: Sequence[Path]) -> list[Path]:
        """Returns the files or folders that exist and that the value could mean."""
        if not references.could_be_path(value):
            return []
        relative = os.path.expanduser(value.removeprefix("file://"))
        candidates = dict.fromkeys(folder / relative for folder in folders)
        found = [path for path in candidates if os.path.exists(path)]
        if self._first_wins:
            return found[:1]
        return found

    def _missing_error(self, column: str, value: str, advice: str) -> InputError:
        folders = " or ".join(map(str, self._folders))
        return InputError(f"{column} names {value}, which is not in {folders}.{advice}")

    def _read_tree(self, path: Path) -> FileTree:
        if path not in self._trees:
            if path.is_dir():
                files = _files_under(path)
                tree = {str(file.relative_to(path)): self._read_file(file) for file in files}
            else:
                tree = {"": self._read_file(path)}
            self._trees[path] = tree
            self.taken.append(path)
        return self._trees[path]

    def _read_file(self, file: Path) -> str:
        """Keeps the file's bytes, and returns their digest."""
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


def _normalized(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _folders_left_upward(path: Path) -> list[Path]:
    """Returns each folder from which the path goes up with `..`."""
    return [_normalized(parent.parent) for parent in path.parents if parent.name == ".."]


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
