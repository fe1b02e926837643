"""Decides which policy applies to a task. Runs, audits, forks and experiments all ask here."""

from pathlib import Path

from inspect_proctor.policy import Policy


def policy_for(*, named: Policy | None, sealed_under: Policy | None, file: Path | None) -> Policy:
    """Returns the first policy that exists, in the order of the arguments, or else the defaults.

    `named` is the user's choice, and `sealed_under` is the policy of a task that sealed itself.
    `file` is `TaskSource.policy_file`, which is also where `proctor init` writes.
    """
    if named is not None:
        return named
    if sealed_under is not None:
        return sealed_under
    if file is not None and file.exists():
        return Policy.load(file)
    return Policy()
