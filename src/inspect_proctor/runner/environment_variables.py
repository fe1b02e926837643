"""Changes this process's environment variables for the length of a `with` block.

Inspect and tasks read some settings only from the environment, so a caller has no other way to
give them.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def temporary_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Makes these the only variables, and puts all the earlier ones back afterwards."""
    earlier = dict(os.environ)
    try:
        _replace_environment(variables)
        yield
    finally:
        _replace_environment(earlier)


def _replace_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
