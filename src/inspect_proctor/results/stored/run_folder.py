"""Opens a run folder, which holds a run's manifest, its journal and Inspect's logs.

`RunFolder` is for the one process that runs the trials. The functions are for any reader.
"""

import json
import tempfile
from pathlib import Path

from inspect_proctor.errors import InputError, describe
from inspect_proctor.files import privacy, write
from inspect_proctor.files.kinds import RUN_FOLDER
from inspect_proctor.files.stored import StoredFolder, is_empty_folder
from inspect_proctor.leaks.query_key import key_file
from inspect_proctor.leaks.vault_labels import Pins
from inspect_proctor.results.stored.journal import Journal, JournalState
from inspect_proctor.results.stored.records import MANIFEST_FORMAT, Manifest

_REFUSED_FOLDER = "refused"


class RunFolder:
    """A run folder that this process has locked, from `__init__` until `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.logs = path / "logs"
        self.unsaved = path / "unsaved"
        """This folder holds finished trials that Inspect may not have written to a log yet."""
        self.queries = path / "queries.jsonl"
        self._folder = StoredFolder(path, RUN_FOLDER)
        self._folder.lock()
        try:
            self.manifest = self._folder.read_marker(Manifest, MANIFEST_FORMAT)
            self.journal = Journal(self._folder.journal)
            if self.manifest is None:
                self._folder.require_empty(self._leftover_names())
        except BaseException:
            self._folder.unlock()
            raise

    def begin(self, manifest: Manifest) -> None:
        """Writes the manifest, which makes the folder a run folder."""
        if manifest.vault and manifest.vault.private:
            privacy.make_private(self.path)
        write.replace(self._folder.marker, json.dumps(manifest.model_dump(), indent=1).encode())
        self.manifest = manifest

    def set_aside(self) -> None:
        """Keeps what a refused run wrote, and frees the folder for a run with fixed settings."""
        self.manifest = None
        if not self.journal.history.tries and not any(self.logs.glob("*")):
            self._folder.marker.unlink()
            return
        refused = self.path / _REFUSED_FOLDER
        refused.mkdir(exist_ok=True)
        destination = Path(tempfile.mkdtemp(prefix="", dir=refused))
        records = (
            self.logs,
            self.unsaved,
            self._folder.journal,
            self.queries,
            key_file(self.queries),
            self._folder.marker,
        )
        for record in records:
            if record.exists():
                record.rename(destination / record.name)

    def close(self) -> None:
        """Unlocks the folder, and removes it if it was made for a run that never began."""
        if self._folder.is_new and self.manifest is None and is_empty_folder(self.logs):
            self.logs.rmdir()
        self._folder.unlock()

    def _leftover_names(self) -> list[str]:
        """Returns what a run that was refused, or killed as it began, may have left here."""
        names = [_REFUSED_FOLDER, f"{RUN_FOLDER.marker}.new"]
        if (self.path / privacy.PRIVATE_NOTICE).exists():
            names.extend(privacy.PRIVATE_FOLDER_FILES)
        return names


def read_run(path: Path) -> tuple[Manifest, JournalState]:
    """Reads a run's manifest and journal. It takes no lock, so the run may still be going."""
    folder = StoredFolder(path, RUN_FOLDER)
    manifest = folder.read_marker(Manifest, MANIFEST_FORMAT)
    if manifest is None:
        raise InputError(f"{path} is not a run folder.")
    try:
        return manifest, Journal(folder.journal).history
    except OSError as error:
        raise InputError(f"{describe(error)}.") from error


def pins_of(path: Path | None) -> Pins | None:
    """Returns which of a vault's items a run folder began with, if it has begun."""
    if path is None:
        return None
    manifest = StoredFolder(path, RUN_FOLDER).read_marker(Manifest, MANIFEST_FORMAT)
    if manifest is None or manifest.vault is None:
        return None
    return manifest.vault.pins
