"""Holds the files that a policy names for writing to the rule for every output."""

import os

from inspect_proctor.errors import InputError
from inspect_proctor.files import destinations, kinds
from inspect_proctor.files.privacy import restrict_to_owner
from inspect_proctor.leaks.query_key import key_file
from inspect_proctor.policy import Policy


def check_policy_outputs(policy: Policy, *, private: bool) -> None:
    """Raises `InputError` for a file that may not be written.

    Such files are made for their owner alone. With `private`, one from an earlier run becomes so.
    """
    named = []
    if record := policy.network.record:
        named.append(("network.record", record, kinds.RECORDING))
    if queries := policy.leaks.queries:
        named.append(("leaks.queries", queries, kinds.QUERIES))
        named.append(("The key of leaks.queries,", key_file(queries), kinds.QUERIES_KEY))
    if len({os.path.realpath(file) for _, file, _ in named}) < len(named):
        raise InputError("network.record and leaks.queries name the same file. Give each its own.")
    for key, file, kind in named:
        destinations.check_file(key, file, kind)
        if private:
            destinations.check_private(key, file, kind)
    for _, file, _ in named:
        if private and file.is_file():
            restrict_to_owner(file)
