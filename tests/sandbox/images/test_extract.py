import bz2
import gzip
import io
import lzma
import os
import tarfile

import pytest
import zstandard
from support.tar_files import folder, hard_link, link, member, tar

from inspect_proctor.sandbox.images.extract import BadImageError, Unpacker


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("the host's")
    os.utime(tmp_path / "outside", (7, 7))
    yield tmp_path / "outside"
    assert {path.name: path.read_text() for path in (tmp_path / "outside").iterdir()} == {
        "file": "the host's"
    }
    assert (tmp_path / "outside").stat().st_mtime == 7
    assert (tmp_path / "outside/file").stat().st_nlink == 1


@pytest.fixture
def unpack(tmp_path):
    def unpack(*layers, layer=True):
        unpacker = Unpacker(tmp_path / "root", os.geteuid())
        for each in layers:
            unpacker.add_tar(io.BufferedReader(io.BytesIO(each)), layer=layer)
        unpacker.finish()
        return unpacker.root

    return unpack


def test_links_mean_what_they_would_inside_the_image(unpack, outside):
    root = unpack(
        tar(link("absolute", outside), link("relative", "../outside"), link("f", outside / "file")),
        tar(member("absolute/.wh.file"), member("relative/.wh..wh..opq")),
        tar(member("absolute/a", "1"), member("relative/b", "2"), member("f", "3")),
        tar(member(f"{outside}/c", "4"), folder("d/outside", mtime=9), link("d", outside.parent)),
        tar(link("var", outside), link("dev", outside)),
    )
    made = [root / str(outside)[1:] / "a", root / "outside/b", root / "f"]
    assert [path.read_text() for path in made] == ["1", "2", "3"]


@pytest.mark.parametrize(
    "members",
    [
        lambda _: [member("../outside/file", "x")],
        lambda _: [member("a/../../outside/new")],
        lambda _: [hard_link("a", "../outside/file")],
        lambda outside: [hard_link("a", outside / "file")],
        lambda outside: [link("l", outside), hard_link("a", "l/file")],
        lambda _: [member(".wh...")],
        lambda _: [link("a", "b"), link("b", "a"), member("a/x")],
        lambda _: [member("a/" * 500 + "x")],
    ],
)
def test_what_leads_out_or_nowhere_is_refused(unpack, outside, members):
    with pytest.raises(BadImageError):
        unpack(tar(*members(outside)))


def test_modes_and_times_are_kept_but_devices_and_set_id_bits_are_not(unpack):
    root = unpack(
        tar(
            member("bin/su", "x", mode=0o6755, mtime=1000),
            hard_link("bin/also", "bin/su"),
            member("disk", type=tarfile.BLKTYPE, devmajor=8),
            member("pipe", type=tarfile.FIFOTYPE),
        )
    )
    status = (root / "bin/also").stat()
    assert (status.st_mode & 0o7777, status.st_mtime, status.st_nlink) == (0o755, 1000, 2)
    assert {"disk", "pipe"}.isdisjoint(os.listdir(root))


def test_a_later_layer_does_not_write_through_a_hard_link(unpack):
    root = unpack(tar(member("a", "old"), hard_link("b", "a")), tar(member("a", "new")))
    assert [(root / name).read_text() for name in "ab"] == ["new", "old"]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_a_tar_may_be_compressed(unpack, pack):
    assert (unpack(pack(tar(member("a", "1")))) / "a").read_text() == "1"


@pytest.mark.parametrize("length", [600, 1024, 1100])
def test_a_tar_that_is_cut_short_is_refused(unpack, length):
    with pytest.raises(BadImageError, match="cut short"):
        unpack(tar(member("a", "1" * 500), member("b"))[:length], layer=False)


def test_a_file_larger_than_the_disk_is_refused_before_it_is_written(unpack):
    info = tarfile.TarInfo("large")
    info.size = 2**60
    with pytest.raises(BadImageError, match="free space"):
        unpack(info.tobuf() + bytes(1024))
