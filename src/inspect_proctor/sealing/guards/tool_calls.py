"""Guards a trial's tool calls: it refuses denied tools, and keeps the budgets on calls.

`tool_approver.py` brings it the calls that Inspect runs. `monitor.py` brings it those that an
agent's own loop runs.
"""

from collections import Counter
from collections.abc import Sequence

from inspect_ai.model import ChatMessage, ChatMessageTool
from inspect_ai.tool import ToolCall

from inspect_proctor.policy.schema import ToolRules
from inspect_proctor.sealing.guards.budget import TrialBudget
from inspect_proctor.sealing.trial_state import LIMIT_REACHED, TrialState
from inspect_proctor.sealing.turns import Call, TurnTracker


class ToolCallGuard:
    """Counts each of one trial's tool calls once, and decides whether it may run."""

    def __init__(
        self,
        rules: ToolRules,
        max_per_turn: int,
        state: TrialState,
        budget: TrialBudget,
        turns: TurnTracker,
    ) -> None:
        self._rules = rules
        self._max_per_turn = max_per_turn
        self._state = state
        self._budget = budget
        self._turns = turns
        self._judged_ids: set[str] = set()
        self._calls_per_turn: Counter[str | None] = Counter()

    def has_judged(self, call_id: str) -> bool:
        return call_id in self._judged_ids

    def judge(self, call: ToolCall, message_id: str | None) -> str | None:
        """Counts a call, and returns why it is refused, or None if it may run.

        The agent reads the refusal, so it is in words that any service might use.
        """
        self._turns.alias(call)
        self._judged_ids.add(call.id)
        self._calls_per_turn[message_id] += 1
        self._budget.charge(tool_calls=1)
        self._budget.stop_if_spent()
        if self._state.is_stopped():
            return LIMIT_REACHED
        if self._rules.denies(call.function):
            return f"Tool {call.function} is not available."
        if self._calls_per_turn[message_id] > self._max_per_turn:
            return f"Too many tool calls at once. At most {self._max_per_turn} run in one turn."
        return None

    def count_unjudged(self, messages: Sequence[ChatMessage]) -> None:
        """Counts the last turn's calls that were malformed, or that ran without being judged."""
        for message in reversed(messages):
            if message.role == "assistant" or message.source == "input":
                break
            if not isinstance(message, ChatMessageTool) or message.tool_call_id in self._judged_ids:
                continue
            self._judged_ids.add(message.tool_call_id or "")
            self._budget.charge(tool_calls=1)
            name = message.function or ""
            if self._rules.denies(name) and message.error is None:
                self._state.stop(f"the denied tool {name} ran where no rule could reach it", "void")

    def judge_own_loop(self, calls: Sequence[Call]) -> None:
        """Judges one turn's calls that an agent's own loop is about to run.

        These are commands written as text, and the calls of a program in the sandbox. Once such a
        loop has the model's reply, nothing can refuse one call of it. So a call that may not run
        halts the trial before the loop has the reply.
        """
        written = [call for call in calls if call.is_text_command]
        for call in written:
            self._turns.add_text_command(call)
        self._turns.last_sandbox_call = calls[-1]

        if len(calls) > self._budget.left("tool_calls"):
            self._budget.charge(tool_calls=len(calls))
        else:
            # The others are counted by the approver, or by their results where it was replaced.
            self._budget.charge(tool_calls=len(written))
        self._budget.stop_if_spent()

        if len(written) > self._max_per_turn:
            self._state.stop(
                f"tool call limit (budget.tool_calls_per_turn = {self._max_per_turn})",
                limit="tool call limit",
            )
        for call in written:
            if self._rules.denies(call.tool):
                self._state.stop(f"a call of {call.tool} (tools.deny)")
        if self._state.is_stopped():
            self._state.evidence.refused_calls += len(calls)
            self._state.halt()
