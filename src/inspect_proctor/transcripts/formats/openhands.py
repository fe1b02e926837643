"""Reads OpenHands' events: the actions and observations of version 0, and those of its SDK."""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import (
    add_message,
    add_reasoning_fields,
    note_hidden_reasoning,
)
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_object,
    as_string,
    first_set,
    objects_in,
    text_of,
)

_BOOKKEEPING_EVENTS = {
    "null",
    "change_agent_state",
    "agent_state_changed",
    "recall",
    "condensation",
    "condensation_request",
    "condense",
}


class OpenHandsSession:
    """Reads one session, an event at a time. Events of other kinds are ignored."""

    def __init__(self) -> None:
        self.builder = TranscriptBuilder("openhands")
        self._call_id_by_event: dict[str | None, object] = {}
        self._delegating_agents: list[str | None] = []
        """These agents are waiting for a sub-agent to finish, outermost first."""

    @staticmethod
    def recognises(event: JsonObject) -> bool:
        if as_string(event.get("kind")).endswith(("Event", "UserRejectObservation")):
            return "source" in event or "timestamp" in event
        if isinstance(event.get("action"), str) and "args" in event:
            return True
        return isinstance(event.get("observation"), str) and "extras" in event

    def add(self, event: JsonObject) -> None:
        if "kind" in event:
            self._add_sdk_event(event)
            return
        if as_string(first_set(event, "action", "observation")) in _BOOKKEEPING_EVENTS:
            return
        if "action" in event:
            self._add_action(event)
        elif "observation" in event:
            self._add_observation(event)

    def _add_action(self, event: JsonObject) -> None:
        builder, action, arguments = self.builder, event["action"], as_object(event.get("args"))
        content = first_set(arguments, "content") or event.get("message")
        if action == "system":
            builder.add_prompt("system", content)
            return
        if action == "message" and event.get("source") != "agent":
            builder.add_prompt("user", content)
            return
        if event.get("source") in ("user", "environment"):
            return
        response = as_object(as_object(event.get("tool_call_metadata")).get("model_response"))
        choices = objects_in(response.get("choices"))
        reply = as_object(choices[0].get("message")) if choices else {}
        is_new_turn = builder.join_turn(response.get("id"))
        if is_new_turn:
            note_hidden_reasoning(reply, response.get("usage"))
            add_reasoning_fields(builder, reply or arguments)
        if action == "message":
            builder.add_speech(content)
        else:
            self._add_tool_action(event, reply)

    def _add_tool_action(self, event: JsonObject, reply: JsonObject) -> None:
        """Adds an action as a call. `reply` is the model's message that asked for it, if logged."""
        builder, action, arguments = self.builder, event["action"], as_object(event.get("args"))
        self._add_thought(arguments.get("thought"))
        metadata = as_object(event.get("tool_call_metadata"))
        call_id = metadata.get("tool_call_id", event.get("id"))
        self._call_id_by_event[as_label(event.get("id"))] = call_id
        call_arguments: object = _without(arguments, "thought")
        # The action's own arguments are a translation, which for edits can lose the text.
        for call in objects_in(reply.get("tool_calls")):
            if call.get("id") == call_id:
                call_arguments = as_object(call.get("function")).get("arguments")
        builder.add_call(metadata.get("function_name") or action, call_arguments, call_id)
        if action == "delegate":
            self._delegating_agents.append(builder.agent)
            builder.agent = as_label(arguments.get("agent")) or "delegate"

    def _add_observation(self, event: JsonObject) -> None:
        kind, extras = event["observation"], as_object(event.get("extras"))
        if kind == "delegate" and self._delegating_agents:
            self.builder.agent = self._delegating_agents.pop()
        exit_code = (as_object(extras.get("metadata")) or extras).get("exit_code")
        failed = kind in ("error", "user_rejected") or exit_code not in (None, 0, -1)
        call_id = self._call_id_by_event.get(as_label(event.get("cause")))
        self.builder.add_result(first_set(event, "content", "message"), call_id, failed=failed)

    def _add_sdk_event(self, event: JsonObject) -> None:
        kind = event["kind"]
        if kind == "SystemPromptEvent":
            self.builder.add_prompt("system", event.get("system_prompt"))
        elif kind == "MessageEvent":
            add_message(self.builder, as_object(event.get("llm_message")))
        elif kind == "ActionEvent":
            self._add_sdk_action(event)
        elif kind in ("ObservationEvent", "UserRejectObservation", "AgentErrorEvent"):
            self._add_sdk_observation(event)

    def _add_sdk_action(self, event: JsonObject) -> None:
        self.builder.join_turn(event.get("llm_response_id"))
        add_reasoning_fields(self.builder, event)
        self._add_thought(event.get("thought"))
        call = as_object(event.get("tool_call"))
        arguments = (as_object(call.get("function")) or call).get("arguments")
        if not arguments:
            arguments = _without(as_object(event.get("action")), "kind")
        call_id = first_set(event, "tool_call_id", "id")
        self._call_id_by_event[as_label(event.get("id"))] = call_id
        self.builder.add_call(event.get("tool_name"), arguments, call_id)

    def _add_sdk_observation(self, event: JsonObject) -> None:
        observation = as_object(event.get("observation"))
        content = first_set(observation, "content", "output")
        if not content:
            content = first_set(event, "rejection_reason", "error")
        call_id = event.get("tool_call_id")
        if not call_id:
            call_id = self._call_id_by_event.get(as_label(event.get("action_id")))
        has_error = observation.get("is_error") or observation.get("error")
        failed = event["kind"] != "ObservationEvent" or has_error
        self.builder.add_result(content, call_id, failed=failed)

    def _add_thought(self, thought: object) -> None:
        text = text_of(thought)
        if text:
            self.builder.add_reasoning(text)


def _without(fields: JsonObject, unwanted_key: str) -> JsonObject:
    return {key: value for key, value in fields.items() if key != unwanted_key}
