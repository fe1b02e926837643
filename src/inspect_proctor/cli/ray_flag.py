"""Declares the flag `--ray`, which `run` and `experiment run` share."""

from typing import TYPE_CHECKING, Annotated

from inspect_proctor.cli.flags import flag

if TYPE_CHECKING:
    from inspect_proctor.runner.launch import Executor
    from inspect_proctor.runner.progress import RunProgress

Ray = Annotated[
    str | None,
    flag("Spread trials over a Ray cluster: auto, HOST:PORT or ray://...", metavar="ADDRESS"),
]


def spread_for(address: str | None, progress: "RunProgress") -> "Executor":
    """Returns the function that runs the trials: in this process, or on the Ray cluster."""
    from inspect_proctor.runner import launch

    if address is None:
        return launch.execute_locally
    from inspect_proctor.cluster.driver.ray_client import on_ray

    return on_ray(address.strip(), progress)
