"""Decides which policy applies to a task. Runs, audits, forks and experiments all ask here."""

from pathlib import Path

from inspect_proctor.policy import Policy


def policy_for(*, named: Policy | None, sealed_under: Policy | None, file: Path | None) -> Policy:
    """Returns the policy that the user named, else the one that the task sealed itself under, else
    the task's own file if there is one, else the defaults.

    `TaskSource.policy_file` says where that file is looked for, and is where `init` writes it.
    """
    if named is not None:
        return named
    if sealed_under is not None:
        return sealed_under
    if file is not None and file.exists():
        return Policy.load(file)
    return Policy()
