"""The one call of Inspect's `eval`, and what its failures mean to a user."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai import Task, task, task_with
from inspect_ai.log import EvalLog
from inspect_ai.model import GenerateConfig, Model, get_model, model_roles
from inspect_ai.solver import SolverSpec

from inspect_proctor import inspect_compat
from inspect_proctor.credentials import credentials_in, masked
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.runner.full_disk import full_disk
from inspect_proctor.runner.model_errors import mask_errors_of
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sealing.active_run import Recorder, current_recorder

DEFAULT_MODEL_TIMEOUT_SECONDS = 3600
"""Seconds for a model call, with its retries, where nothing sets them. Inspect tries for ever."""


@dataclass(frozen=True)
class Evaluated:
    logs: list[EvalLog] = field(default_factory=list)
    problem: ProctorError | None = None
    interrupted: bool = False


class _NoTaskError(Exception):
    pass


def evaluate(
    request: RunOptions,
    make: Callable[[dict[str, object]], Task | None],
    ledger: Recorder,
    logs: Path,
    *,
    buffered: bool,
) -> Evaluated:
    """`make` gets the task's arguments, and gives None where there is nothing to run.

    With `buffered`, Inspect keeps running samples in the home folder, where its viewer finds them.
    """

    # Inspect calls this, so that the task is made with the model and its roles in force.
    @task(name="resumable")
    def make_task(**args: object) -> Task:
        if (result := make(args)) is None:
            raise _NoTaskError
        for model in _models_of(result):
            mask_errors_of(model)
        return task_with(result, config=_with_deadline(result))

    options: dict[str, Any] = {**request.conditions, **request.pace}
    if not buffered:
        options["log_realtime"] = False
    if request.model:
        options["model"] = request.model
    if request.solver:
        options["solver"] = SolverSpec(request.solver, request.solver_args, request.solver_args)
    logging.raiseExceptions = False  # On a full disk, each line of Inspect's trace prints a stack.
    token = current_recorder.set(ledger)
    try:
        with terminate_as_interrupt():
            written = inspect_ai.eval(
                make_task,
                task_args=request.task_args,
                log_dir=str(logs),
                log_format="eval",
                display="none",
                ctl_server=False,
                **options,
            )
        errors = [log.error.message for log in written if log.status == "error" and log.error]
        problem = _failure(f"The run failed: {errors[0]}", logs) if errors else None
        return Evaluated(written, problem, all(log.status == "cancelled" for log in written))
    except _NoTaskError:
        return Evaluated()
    except (KeyboardInterrupt, asyncio.CancelledError):
        return Evaluated(interrupted=True)
    except ProctorError as error:
        return Evaluated(problem=error)
    except OSError as error:
        return Evaluated(problem=_failure(f"{describe(error)}.", logs))
    except Exception as error:
        credentials = credentials_in(request.conditions)
        if request.model and inspect_compat.is_bad_model_name(error, request.model):
            return Evaluated(problem=InputError(masked(f"--model: {error}", credentials)))
        words = masked(inspect_compat.message_for_user(error), credentials)
        kind = MachineError if ledger.meter else InputError
        return Evaluated(problem=full_disk(words, logs) or kind(words))
    finally:
        current_recorder.reset(token)


def _failure(message: str, logs: Path) -> MachineError:
    return full_disk(message, logs) or MachineError(message)


def _models_of(made: Task) -> list[Model]:
    models = [made.model or get_model()]
    for of_role in (*model_roles().values(), *(made.model_roles or {}).values()):
        models += of_role if isinstance(of_role, list) else [of_role]
    return models


def _with_deadline(made: Task) -> GenerateConfig:
    """Returns the task's settings with a timeout for model calls. `--timeout` replaces it."""
    own = (made.model or get_model()).config.merge(made.config)
    if own.timeout or own.batch:  # A provider may take a day over a batch.
        return made.config
    return made.config.merge(
        GenerateConfig(timeout=max(DEFAULT_MODEL_TIMEOUT_SECONDS, own.attempt_timeout or 0))
    )


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM closes the logs as Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # A script's background jobs begin with SIGINT ignored, which would swallow SIGTERM too.
    if was_ignored := signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        if was_ignored:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
