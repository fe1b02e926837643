import io
import random
import tracemalloc
import zlib

import pytest
import zstandard

from inspect_proctor.files import compression
from inspect_proctor.files.compression import open_zip_entry, zipfile


def test_an_entry_of_several_zstd_frames_is_read_whole(monkeypatch):
    monkeypatch.setattr(compression, "_INSPECT_FRAME_BYTES", 100)
    content = random.Random(0).randbytes(150)
    frames = zstandard.compress(content[:100]) + zstandard.compress(content[100:])
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a", frames)
        entry = archive.getinfo("a")
        entry.compress_type = zipfile.ZIP_ZSTANDARD
        entry.file_size, entry.CRC = len(content), zlib.crc32(content)
    buffer.getbuffer()[8] = zipfile.ZIP_ZSTANDARD  # The entry's own header names the method too.

    archive = zipfile.ZipFile(buffer)
    with pytest.raises(zipfile.BadZipFile):
        archive.read("a")
    assert open_zip_entry(archive, archive.getinfo("a")).read() == content

    archive.getinfo("a").CRC += 1
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        open_zip_entry(archive, archive.getinfo("a")).read()


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_ZSTANDARD])
@pytest.mark.parametrize("as_on_python_3_14", [False, True])
def test_no_more_is_unpacked_than_is_asked_for(monkeypatch, method, as_on_python_3_14):
    if as_on_python_3_14:
        monkeypatch.setattr(compression, "_ZIPFILE_LIMITS_OUTPUT", False)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method, compresslevel=1) as archive:
        archive.writestr("a", b"a" * 2**23)
    archive = zipfile.ZipFile(buffer)
    tracemalloc.start()
    try:
        assert open_zip_entry(archive, archive.getinfo("a")).read(10) == b"a" * 10
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()
