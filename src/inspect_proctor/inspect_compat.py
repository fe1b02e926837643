"""Holds everything that Proctor relies on in Inspect that Inspect does not promise.

Each function says what a public field would have to offer to replace it, or which wording it reads.
`tests/test_inspect_compat.py` runs each against the real Inspect, so an upgrade that breaks one
fails there. Reports use this module and may not load Inspect, so callers pass in its classes.
"""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

from rich.text import Text

from inspect_proctor.errors import MachineError, describe

if TYPE_CHECKING:
    from inspect_ai.event import Event
    from inspect_ai.log import EvalSample
    from inspect_ai.model import ChatMessage, ModelAPI, ModelCall

T = TypeVar("T")

_ATTACHMENT_PREFIXES = ("attachment://", "tc://")
"""Early versions of Inspect wrote the second."""
_EXCEPTION_REPR = re.compile(r"(?P<type>\w+)\((?P<literal>['\"].*['\"])\)", re.DOTALL)
_MAX_POOLED_PER_EVENT = 4


# The call stack


def calling_instance(kind: type[T]) -> T | None:
    """Returns the `self` of the nearest caller that is a method of this class.

    A hook is told only a model's name. This finds the `Model`, which has the role.
    """
    prefix = f"{kind.__name__}."
    for frame in callers():
        if frame.f_code.co_qualname.startswith(prefix):
            instance = frame.f_locals.get("self")
            if isinstance(instance, kind):
                return instance
    return None


def a_caller_holds(kind: type) -> bool:
    """Returns whether any caller has an instance of this class in a local variable.

    Inspect says that a model call is bridged, but not whether the bridge is a sandbox's.
    """
    return any(isinstance(value, kind) for frame in callers() for value in frame.f_locals.values())


def calling_files() -> list[Path]:
    """Returns the source file of every caller. A `Task` does not record which file made it."""
    return [Path(frame.f_code.co_filename) for frame in callers()]


def held_by_inspect(kind: type[T]) -> T:
    """Returns the `Task` or the `TaskState` for which a hook is called. Hooks are given neither."""
    found: T = _require_held(kind.__name__)
    return found


def log_location() -> str:
    """Returns where the log is being written, which `on_task_start` is not told."""
    return str(_require_held("TaskLogger").location)


def retried_task_id() -> str | None:
    """Returns the id of the task that `eval_retry` is making again. A `@task` is not told it."""
    retried = _find_held("PreviousTask")
    return str(retried.id) if retried else None


def _require_held(class_name: str) -> Any:
    found = _find_held(class_name)
    if found is None:
        raise MachineError(f"This version of Inspect does not show a hook its {class_name}.")
    return found


def _find_held(class_name: str) -> Any:
    """Returns the nearest object of this class that Inspect's own code holds, or None."""
    for frame in callers():
        if frame.f_globals.get("__name__", "").startswith("inspect_ai."):
            for value in frame.f_locals.values():
                if any(kind.__name__ == class_name for kind in type(value).__mro__):
                    return value
    return None


def callers() -> Iterator[FrameType]:
    """Yields the frames of the call stack, from the nearest outwards."""
    frame = inspect.currentframe()
    if frame is not None:
        frame = frame.f_back
    while frame is not None:
        yield frame
        frame = frame.f_back


# The registry


def provider_classes(base: type[T]) -> Iterator[type[T]]:
    """Yields every subclass of `SandboxEnvironment`, with parents before their children.

    Inspect can make an instance of a provider from its name, but does not hand out the class.
    """
    waiting = base.__subclasses__()
    while waiting:
        kind = waiting.pop(0)
        waiting += kind.__subclasses__()
        yield kind


def task_file_of(task: object) -> str | None:
    """Returns the file of the `@task` function that made a task, where Inspect has noted it."""
    return getattr(task, "__task_file__", None)


# A model's provider


def on_model_error(
    api: "ModelAPI", handle: "Callable[[Exception, ModelCall | None], None]"
) -> None:
    """Has `handle` see each error of a provider, with the record of the call where there is one.

    It replaces the provider's `generate`, since no hook sees an error before it is logged.
    """
    generate = api.generate

    async def generate_and_handle_errors(*args: Any, **keywords: Any) -> Any:
        try:
            result = await generate(*args, **keywords)
        except Exception as error:
            handle(error, None)
            raise
        # A provider may return its error instead, with the record of the call.
        if isinstance(result, tuple) and isinstance(result[0], Exception):
            handle(result[0], result[1])
        return result

    api.generate = generate_and_handle_errors  # type: ignore[method-assign]


# The wording of errors that Inspect raises


def is_missing_from_registry(error: LookupError) -> bool:
    """Returns whether `registry_create` knew no such name. The error's class is private."""
    return "not found in the registry" in str(error)


def is_bad_model_name(error: Exception, model: str) -> bool:
    """Returns whether Inspect refused this model's name, for which it raises a plain error."""
    return isinstance(error, ValueError) and repr(model) in str(error)


def message_for_user(error: Exception) -> str:
    """Returns an error as one plain line. Inspect writes its own with markup, over several."""
    message = getattr(error, "message", None)
    if type(error).__name__ != "PrerequisiteError" or not isinstance(message, str):
        return describe(error)
    return " ".join(Text.from_markup(message).plain.removeprefix("ERROR:").split())


# The wording of errors in a log, which keeps only their text


def was_cancelled(error: str | None) -> bool:
    """Returns whether a sample ended because its whole evaluation did."""
    return error is not None and error.startswith(("Cancelled", "KeyboardInterrupt"))


def was_model_call_cancelled(error: str) -> bool:
    """Returns whether a model call was cut off, and did not fail by itself."""
    return "cancel" in error[:80].lower()


def ran_out_of_retries(error: str) -> bool:
    """Returns whether a sample's error says only that a model call was retried in vain."""
    return "RetryError" in error


def refused_remote_server(error: str) -> bool:
    """Returns whether Inspect refused a remote MCP server, as it does under any approver."""
    return "Remote MCP server" in error


def lacks_prerequisite(error: str) -> bool:
    """Returns whether an error tells of a provider's missing key or package."""
    return "PrerequisiteError" in error


def readable_error(error: str) -> str:
    """Returns `Type: message` for an error that Inspect logged as an exception's repr."""
    found = _EXCEPTION_REPR.fullmatch(error)
    if found is None:
        return error
    try:
        message = str(ast.literal_eval(found["literal"])).strip()
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        message = found["literal"]
    # Inspect puts a failed model request in front of its cause.
    if message.startswith("Request:"):
        message = message.splitlines()[-1]
    return f"{found['type']}: {message}"


# The layout of a log


def attachment_key(text: str) -> str | None:
    """Returns the key of the attachment that a logged text refers to, or None for plain text."""
    if text.startswith(_ATTACHMENT_PREFIXES):
        return text.partition("//")[2]
    return None


def resolve_attachment(text: str, attachments: dict[str, str]) -> str:
    """Returns the long text that a log has replaced with a reference, or else `text` itself."""
    key = attachment_key(text)
    if key is None:
        return text
    return attachments.get(key, text)


def pool_messages(sample: "EvalSample") -> "EvalSample | None":
    """Returns the sample with each message stored once, and not in every later model event.

    Inspect's `condense_sample` does the same, but reads every message again in every event. Use it
    where this returns None, which is for a sample whose conversations do not simply grow.
    """
    if sample.events_data or sample.error_retries:
        return None
    pool: list[ChatMessage] = []
    events: list[Event] = []
    previous: list[ChatMessage] = []
    for event in sample.events:
        if event.event == "model":
            if event.input[: len(previous)] != previous:
                previous = []
            pool += event.input[len(previous) :]
            previous = event.input
            span_in_pool = len(pool) - len(previous), len(pool)
            event = event.model_copy(update={"input": [], "input_refs": [span_in_pool]})
        events.append(event)
        if len(pool) > _MAX_POOLED_PER_EVENT * len(sample.events):
            return None
    return sample.model_copy(
        update={"events": events, "events_data": {"messages": pool, "calls": []}}
    )
