"""Makes the one call of Inspect's `eval`, and turns its failures into errors for the user."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai import Task, task_with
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
"""A model call and its retries get this long if nothing else is set. Inspect tries for ever."""


@dataclass(frozen=True)
class EvalResult:
    """Says how a call of Inspect's `eval` ended, and holds the logs that it wrote."""

    logs: list[EvalLog] = field(default_factory=list)
    problem: ProctorError | None = None
    interrupted: bool = False


class _NoTaskError(Exception):
    """Leaves Inspect's `eval` early, where there is no trial to run."""


def evaluate(
    options: RunOptions,
    make_task: Callable[[dict[str, object]], Task | None],
    recorder: Recorder,
    logs: Path,
    *,
    buffered: bool,
) -> EvalResult:
    """Runs a task under Inspect. A failure is returned, and not raised.

    `make_task` is given the task's arguments, and returns None where there is nothing to run.
    With `buffered`, Inspect keeps running samples in the home folder, where its viewer finds them.
    """

    # Inspect calls this, so that the task is made with the model and its roles in force.
    @inspect_ai.task(name="resumable")
    def task_function(**args: object) -> Task:
        task = make_task(args)
        if task is None:
            raise _NoTaskError
        for model in _models_of(task):
            mask_errors_of(model)
        return task_with(task, config=_config_with_timeout(task))

    arguments = _eval_arguments(options, buffered=buffered)
    logging.raiseExceptions = False  # On a full disk, each line of Inspect's trace prints a stack.
    token = current_recorder.set(recorder)
    try:
        with terminate_as_interrupt():
            written = inspect_ai.eval(
                task_function,
                task_args=options.task_args,
                log_dir=str(logs),
                log_format="eval",
                display="none",
                ctl_server=False,
                **arguments,
            )
        return _result_of(written, logs)
    except _NoTaskError:
        return EvalResult()
    except (KeyboardInterrupt, asyncio.CancelledError):
        return EvalResult(interrupted=True)
    except ProctorError as error:
        return EvalResult(problem=error)
    except OSError as error:
        return EvalResult(problem=_machine_error(f"{describe(error)}.", logs))
    except Exception as error:
        trials_began = recorder.meter is not None
        return EvalResult(problem=_error_for_user(error, options, logs, trials_began=trials_began))
    finally:
        current_recorder.reset(token)


def _eval_arguments(options: RunOptions, *, buffered: bool) -> dict[str, Any]:
    arguments: dict[str, Any] = {**options.conditions, **options.pace}
    if not buffered:
        arguments["log_realtime"] = False
    if options.model:
        arguments["model"] = options.model
    if options.solver:
        arguments["solver"] = SolverSpec(options.solver, options.solver_args, options.solver_args)
    return arguments


def _result_of(written: list[EvalLog], logs: Path) -> EvalResult:
    errors = [log.error.message for log in written if log.status == "error" and log.error]
    problem = None
    if errors:
        problem = _machine_error(f"The run failed: {errors[0]}", logs)
    interrupted = all(log.status == "cancelled" for log in written)
    return EvalResult(written, problem, interrupted)


def _error_for_user(
    error: Exception, options: RunOptions, logs: Path, *, trials_began: bool
) -> ProctorError:
    """Words an exception from Inspect. One that came before any trial is put down to the input."""
    credentials = credentials_in(options.conditions)
    if options.model and inspect_compat.is_bad_model_name(error, options.model):
        return InputError(masked(f"--model: {error}", credentials))
    message = masked(inspect_compat.message_for_user(error), credentials)
    if trials_began:
        return _machine_error(message, logs)
    return full_disk(message, logs) or InputError(message)


def _machine_error(message: str, logs: Path) -> MachineError:
    return full_disk(message, logs) or MachineError(message)


def _models_of(task: Task) -> list[Model]:
    """Returns the task's model, and the model of every role."""
    models = [task.model or get_model()]
    for role_models in (*model_roles().values(), *(task.model_roles or {}).values()):
        if isinstance(role_models, list):
            models += role_models
        else:
            models.append(role_models)
    return models


def _config_with_timeout(task: Task) -> GenerateConfig:
    """Returns the task's settings with a timeout for model calls. `--timeout` replaces it."""
    config = (task.model or get_model()).config.merge(task.config)
    if config.timeout or config.batch:  # A provider may take a day over a batch.
        return task.config
    timeout = max(DEFAULT_MODEL_TIMEOUT_SECONDS, config.attempt_timeout or 0)
    return task.config.merge(GenerateConfig(timeout=timeout))


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Makes a scheduler's SIGTERM close the logs as Ctrl-C does, while the block runs."""
    before = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # A script's background jobs begin with SIGINT ignored, which would swallow SIGTERM too.
    was_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    if was_ignored:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        if was_ignored:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
