import gzip

import pytest

from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import CpuLimit, TooSlowError


def test_work_that_gives_nothing_back_still_ends_with_its_time():
    with pytest.raises(TooSlowError):
        CpuLimit(0.01).run(lambda: extract.decompress(gzip.compress(b"") * 500_000, 100))
