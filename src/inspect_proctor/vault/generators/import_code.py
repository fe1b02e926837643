"""Finds the modules that a generator is made of, and imports the copies that a vault holds."""

import sys
from collections.abc import Mapping
from importlib import abc, machinery, util
from pathlib import Path
from types import ModuleType


def modules_beside(file: Path) -> list[str]:
    """Returns the modules that were imported from the file's folder, by path from there."""
    found = set()
    for name, module in list(sys.modules.items()):
        stem = name.replace(".", "/")
        for path in (f"{stem}.py", f"{stem}/__init__.py"):
            if getattr(module, "__dict__", {}).get("__file__") == str(file.parent / path):
                found.add(path)
    return sorted(found - {file.name})


def import_from_vault(file: Path, code: Mapping[str, str]) -> ModuleType:
    """Runs the generator's source as if it lay at `file`. Nothing is written to disk."""
    sys.meta_path.insert(0, _VaultImporter(file.parent, code))
    module = sys.modules[file.stem] = ModuleType(file.stem)
    module.__file__ = str(file)
    exec(compile(code[file.name], file, "exec"), vars(module))
    return module


class _VaultImporter(abc.SourceLoader, abc.MetaPathFinder):  # type: ignore[misc]
    """Imports the source that a vault holds, in place of the files in the generator's folder."""

    def __init__(self, folder: Path, code: Mapping[str, str]) -> None:
        self._folder = folder
        self._code = {str(folder / name): text for name, text in code.items()}

    def find_spec(self, name: str, *_: object) -> machinery.ModuleSpec | None:
        if self.get_filename(name) in self._code:
            return util.spec_from_loader(name, self)
        package = f"{self._folder.joinpath(*name.split('.'))}/"
        if any(path.startswith(package) for path in self._code):  # It has no __init__.py.
            return machinery.ModuleSpec(name, None, is_package=True)
        return None

    def get_filename(self, name: str) -> str:
        stem = self._folder.joinpath(*name.split("."))
        package = str(stem / "__init__.py")
        return package if package in self._code else f"{stem}.py"

    def get_data(self, path: str) -> bytes:
        return self._code[path].encode()
