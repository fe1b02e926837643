"""Tells whose code is running: an agent's, a program's, a simulated user's or a grader's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from inspect_ai.agent import SandboxAgentBridge, current_agent_bridge_context
from inspect_ai.model import Model

from inspect_proctor import inspect_compat

_TASK_ROLE = re.compile(r"(?i)(?<![a-z])(?:user|customer|simulat|grader|judge|scorer)")
"""A model in a role with such a name plays a part in the task, and is not the agent."""

# Inspect does not tell a hook or a sandbox who is calling. The trial's phase cannot either, because
# a scorer may run in mid-run, beside agents that are still at work.
_in_grader: ContextVar[bool] = ContextVar("in_grader", default=False)


@contextmanager
def as_grader() -> Iterator[None]:
    """Marks the code in the block as a grader's, which the agent's guards leave alone."""
    token = _in_grader.set(True)
    try:
        yield
    finally:
        _in_grader.reset(token)


def is_grader_calling() -> bool:
    """Returns whether the running code is a scorer's, or follows one, as a task's clean-up does."""
    return _in_grader.get()


def is_task_role(role: str | None) -> bool:
    """Returns whether a model role is part of the task. Any other role may be a sub-agent's."""
    return bool(role and _TASK_ROLE.search(role))


def calling_role() -> str | None:
    """Returns the role of the model that is being called. It works only inside a hook.

    If no model is found among the callers, the call counts as the agent's, and is guarded.
    """
    model = inspect_compat.calling_instance(Model)
    return model.role if model else None


def is_program_calling() -> bool:
    """Returns whether a program in the sandbox made this model call, through the agent bridge."""
    if current_agent_bridge_context() is None:
        return False
    return inspect_compat.a_caller_holds(SandboxAgentBridge)
