from pathlib import Path

from inspect_proctor.files import write


def test_a_replaced_file_keeps_its_link_and_its_mode_unless_it_is_private():
    Path("real").touch(0o640)
    Path("link").symlink_to("real")
    for private, mode in ((False, 0o640), (True, 0o600)):
        write.replace(Path("link"), b"new", private=private)
        assert (Path("real").read_bytes(), Path("real").stat().st_mode & 0o777) == (b"new", mode)
    assert Path("link").is_symlink() and not list(Path().glob("*.draft"))
