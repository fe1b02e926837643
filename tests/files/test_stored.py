from pathlib import Path

import pytest
from pydantic import BaseModel

from inspect_proctor.errors import InputError
from inspect_proctor.files.kinds import EXPERIMENT_FOLDER
from inspect_proctor.files.stored import StoredFolder, read_journal


class Marker(BaseModel):
    format: int = 2


@pytest.mark.parametrize("data", [b"1\r2\r3", b"1\n{\n3\n"])
def test_damage_in_a_journal_is_named(data):
    Path("journal").write_bytes(data)
    with pytest.raises(InputError, match=r"journal: line \d is damaged"):
        read_journal(Path("journal"), print)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 3}', "has format 3. Upgrade Proctor"),
        ('{"format": "3"}', "is damaged"),
        ("{}", "is damaged"),
        ("[", "is damaged"),
    ],
)
def test_a_marker_of_a_later_or_unknown_format_is_refused(text, message):
    folder = StoredFolder(Path(), EXPERIMENT_FOLDER)
    assert folder.read_marker(Marker, 2) is None
    folder.marker.write_text(text)
    with pytest.raises(InputError, match=message):
        folder.read_marker(Marker, 2)


def test_a_folder_has_one_writer_and_goes_again_if_nothing_was_written():
    first = StoredFolder(Path("out"), EXPERIMENT_FOLDER)
    first.lock()
    with pytest.raises(InputError, match="in use by another process"):
        StoredFolder(Path("out"), EXPERIMENT_FOLDER).lock()
    first.unlock()
    assert not Path("out").exists()
