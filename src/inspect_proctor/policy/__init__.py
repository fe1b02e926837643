"""The typed policy, and how it is read from a file."""

from inspect_proctor.policy.schema import Policy

__all__ = ["Policy"]
