"""Checks the files that a policy names for writing, before anything is written to them.

They are `network.record`, `leaks.queries` and its key. Like every other output, each has to pass
the checks of `files/destinations.py`.
"""

import os
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.files import destinations, kinds
from inspect_proctor.files.privacy import restrict_to_owner
from inspect_proctor.leaks.query_key import key_file
from inspect_proctor.policy import Policy


class _Output(NamedTuple):
    """This is a file that the policy names, with the label that errors give it."""

    label: str
    file: Path
    kind: kinds.FileKind


def check_policy_outputs(policy: Policy, *, private: bool) -> None:
    """Raises `InputError` for a file that may not be written.

    Such files are made for their owner alone. With `private`, one from an earlier run becomes so.
    """
    outputs = _outputs_of(policy)
    if len({os.path.realpath(output.file) for output in outputs}) < len(outputs):
        raise InputError("network.record and leaks.queries name the same file. Give each its own.")
    for label, file, kind in outputs:
        destinations.check_file(label, file, kind)
        if private:
            destinations.check_private(label, file, kind)
    for output in outputs:
        if private and output.file.is_file():
            restrict_to_owner(output.file)


def _outputs_of(policy: Policy) -> list[_Output]:
    outputs = []
    if policy.network.record:
        outputs.append(_Output("network.record", policy.network.record, kinds.RECORDING))
    queries = policy.leaks.queries
    if queries:
        outputs.append(_Output("leaks.queries", queries, kinds.QUERIES))
        outputs.append(_Output("The key of leaks.queries,", key_file(queries), kinds.QUERIES_KEY))
    return outputs
