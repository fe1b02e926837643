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


@contextmanager
def temporary_variable(name: str, value: str) -> Iterator[None]:
    """Sets one variable, and puts only that one back, so what the block itself sets is kept."""
    earlier = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if earlier is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = earlier


def _replace_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
