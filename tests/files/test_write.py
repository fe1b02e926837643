from pathlib import Path

import pytest

from inspect_proctor.errors import InputError
from inspect_proctor.files import write


def read(file):
    write.JsonLines(file, (values := []).append)
    return values


def test_lines_that_were_cut_anywhere_keep_what_is_whole_and_can_be_added_to():
    file, whole = Path("journal"), b'{"a": 1}\n{"b": 2}\n'
    for end in range(len(whole) + 1):
        file.write_bytes(whole[:end])
        write.JsonLines(file, print).append("next")
        assert read(file) == [*[{"a": 1}, {"b": 2}][: (end + 1) // 9], "next"]


@pytest.mark.parametrize("data", [b"1\r2\r3", b"1\n{\n3\n"])
def test_damage_is_named_and_never_written_over(data):
    Path("journal").write_bytes(data)
    with pytest.raises(InputError, match=r"journal: line \d is damaged"):
        read(Path("journal"))


def test_a_replaced_file_keeps_its_link_and_its_mode_unless_it_is_private():
    Path("real").touch(0o640)
    Path("link").symlink_to("real")
    for private, mode in ((False, 0o640), (True, 0o600)):
        write.replace(Path("link"), b"new", private=private)
        assert (Path("real").read_bytes(), Path("real").stat().st_mode & 0o777) == (b"new", mode)
    assert Path("link").is_symlink() and not list(Path().glob("*.draft"))
