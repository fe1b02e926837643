"""A run folder: its manifest, its journal, its logs, and the lock that keeps it to one process."""

import json
import os
import tempfile
from pathlib import Path

from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.files import write
from inspect_proctor.leaks.query_key import key_file
from inspect_proctor.leaks.vault_labels import Pins
from inspect_proctor.results.stored.journal import Journal, JournalState
from inspect_proctor.results.stored.records import MANIFEST_FORMAT, Manifest
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER

_JOURNAL, _LOGS, _UNSAVED, _REFUSED = "journal.jsonl", "logs", "unsaved", "refused"
_QUERIES = "queries.jsonl"


class RunFolder:
    """Held by one process from `__init__` to `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.logs = path / _LOGS
        self.unsaved = path / _UNSAVED
        """Finished trials that Inspect may not have written to a log yet."""
        self.queries = path / _QUERIES
        self._made = not path.exists()
        self._lock = lock_folder(path)
        try:
            self.manifest = _read_manifest(path / RUN_MARKER)
            self.journal = Journal(path / _JOURNAL)
            if self.manifest is None:
                _require_empty(path)
        except BaseException:
            os.close(self._lock)
            raise

    def begin(self, manifest: Manifest) -> None:
        if manifest.vault and manifest.vault.private:
            write.make_private(self.path)
        write.replace(self.path / RUN_MARKER, json.dumps(manifest.model_dump(), indent=1).encode())
        self.manifest = manifest

    def set_aside(self) -> None:
        """Keep what a refused run wrote, and free the folder for a run with mended settings."""
        self.manifest = None
        if not self.journal.history.tries and not any(self.logs.glob("*")):
            (self.path / RUN_MARKER).unlink()
            return
        (self.path / _REFUSED).mkdir(exist_ok=True)
        aside = Path(tempfile.mkdtemp(prefix="", dir=self.path / _REFUSED))
        for name in (_LOGS, _UNSAVED, _JOURNAL, _QUERIES, key_file(self.queries).name, RUN_MARKER):
            if (self.path / name).exists():
                (self.path / name).rename(aside / name)

    def close(self) -> None:
        if self._made and self.manifest is None:
            for folder in (self.logs, self.path):
                if folder.is_dir() and not any(folder.iterdir()):
                    folder.rmdir()
        os.close(self._lock)


def read_run(path: Path) -> tuple[Manifest, JournalState]:
    """Needs no lock, so a run can be read while it goes on."""
    if (manifest := _read_manifest(path / RUN_MARKER)) is None:
        raise InputError(f"{path} is not a run folder.")
    try:
        return manifest, Journal(path / _JOURNAL).history
    except OSError as error:
        raise InputError(f"{describe(error)}.") from error


def pins_of(path: Path | None) -> Pins | None:
    """Which of a vault's items a run folder began with, if it has begun."""
    manifest = path and _read_manifest(path / RUN_MARKER)
    return manifest.vault.pins if manifest and manifest.vault else None


def lock_folder(path: Path) -> int:
    try:
        path.mkdir(parents=True, exist_ok=True)
        return write.lock(path)
    except BlockingIOError:
        raise InputError(
            f"{path} is in use by another process. Wait for it, or choose another --out."
        ) from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"--out {path} cannot be a run folder: {error.strerror}.") from error
    except OSError as error:
        raise MachineError(f"Cannot take the run folder {path}: {error.strerror}.") from error


def _require_empty(path: Path) -> None:
    private = write.PRIVATE if (path / "PRIVATE.txt").exists() else ()
    for entry in path.iterdir():
        is_ours = entry.name in (_REFUSED, f"{RUN_MARKER}.new", *private)
        is_draft = entry.name.startswith(".") and entry.suffix == write.DRAFT
        if not (is_ours or is_draft or (entry.is_dir() and not any(entry.iterdir()))):
            raise InputError(
                f"{path} holds {entry.name} and no {RUN_MARKER}, so it is not a run folder. "
                "Choose an empty or new folder for --out."
            )


def _read_manifest(file: Path) -> Manifest | None:
    if not file.exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        if stored["format"] > MANIFEST_FORMAT:
            raise InputError(f"{file} has format {stored['format']}. Upgrade Proctor to open it.")
        return Manifest.model_validate(stored)
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {describe(error)[:200]}") from error
