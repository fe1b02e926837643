import gzip
import io
import zipfile

import pytest
from support.packed_text import zipped

from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import TooLargeError


def test_archives_that_are_too_large_or_deep_are_refused():
    deep = b"x"
    for _ in range(6):
        deep = zipped(deep)
    for data in (zipped(b"a" * 2 * 10**6), deep):
        with pytest.raises(TooLargeError):
            list(extract.texts(data, 10**6))


def test_damaged_archives_inside_another_count_against_its_limit():
    cut = gzip.compress(b"a" * 900_000)[:-8]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in "abc":
            archive.writestr(name, cut)
    with pytest.raises(TooLargeError):
        list(extract.texts(buffer.getvalue(), 10**6))
