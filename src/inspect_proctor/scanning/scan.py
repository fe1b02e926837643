"""Defines `inspect_proctor.scan`, which does for Python programs what `proctor scan` does."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator

from inspect_proctor.errors import InputError
from inspect_proctor.policy import Policy
from inspect_proctor.results.scan_result import ScanResult
from inspect_proctor.scanning.examine import Examiner
from inspect_proctor.scanning.find_files import find_sources
from inspect_proctor.transcripts.transcript import Damage


def scan(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    policy: Policy | None = None,
    *,
    jobs: int = 1,
    on_damage: Callable[[str], object] = warnings.warn,
) -> Iterator[ScanResult]:
    """Runs the detector over files and folders of transcripts, and yields a result for each.

    A result has the fields of a line of `proctor scan --json` as attributes. `on_damage` is given
    a message for each record that is skipped. A path that does not exist raises `ProctorError`.
    """
    if jobs < 1:
        raise InputError(f"jobs should be 1 or more, not {jobs}.")
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    files = find_sources(paths)
    named_paths = {str(file.path) for file in files if file.is_named_by_user}

    # The generator is a function of its own, so that bad arguments raise at the call.
    def results() -> Iterator[ScanResult]:
        for item in Examiner(policy).examine_sources(files, jobs):
            if not isinstance(item, Damage):
                yield item.result
            elif not item.is_other_kind_of_file or item.path in named_paths:
                on_damage(str(item))

    return results()
