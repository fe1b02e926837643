"""OpenHands' event streams: the actions and observations of version 0, and the SDK's events."""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import (
    add_message,
    add_reasoning_fields,
    note_hidden_reasoning,
)
from inspect_proctor.transcripts.json_values import (
    Object,
    first,
    label,
    mapping,
    objects,
    string,
    text_of,
)

_BOOKKEEPING = {
    *("null", "change_agent_state", "agent_state_changed", "recall"),
    *("condensation", "condensation_request", "condense"),
}


class OpenHands:
    def __init__(self) -> None:
        self.talk = TranscriptBuilder("openhands")
        self._call_ids: dict[str | None, object] = {}
        self._delegators: list[str | None] = []

    @staticmethod
    def knows(event: Object) -> bool:
        if string(event.get("kind")).endswith(("Event", "UserRejectObservation")):
            return "source" in event or "timestamp" in event
        return (isinstance(event.get("action"), str) and "args" in event) or (
            isinstance(event.get("observation"), str) and "extras" in event
        )

    def add(self, event: Object) -> None:
        if "kind" in event:
            self._add_sdk_event(event)
        elif string(first(event, "action", "observation")) in _BOOKKEEPING:
            pass
        elif "action" in event:
            self._add_action(event)
        elif "observation" in event:
            self._add_observation(event)

    def _add_action(self, event: Object) -> None:
        talk, action, arguments = self.talk, event["action"], mapping(event.get("args"))
        if action == "system" or (action == "message" and event.get("source") != "agent"):
            content = first(arguments, "content") or event.get("message")
            talk.prompt("system" if action == "system" else "user", content)
            return
        if event.get("source") in ("user", "environment"):
            return
        origin = mapping(event.get("tool_call_metadata"))
        response = mapping(origin.get("model_response"))
        reply = mapping(next(iter(objects(response.get("choices"))), {}).get("message"))
        if talk.join_turn(response.get("id")):
            note_hidden_reasoning(reply, response.get("usage"))
            add_reasoning_fields(talk, reply or arguments)
        if action == "message":
            talk.speech(first(arguments, "content") or event.get("message"))
            return
        if thought := text_of(arguments.get("thought")):
            talk.reasoning(thought)
        call_id = self._call_ids[label(event.get("id"))] = origin.get(
            "tool_call_id", event.get("id")
        )
        given: object = {key: value for key, value in arguments.items() if key != "thought"}
        # The action's own arguments are a translation, which for edits can lose the text.
        for call in objects(reply.get("tool_calls")):
            if call.get("id") == call_id:
                given = mapping(call.get("function")).get("arguments")
        talk.call(origin.get("function_name") or action, given, call_id)
        if action == "delegate":
            self._delegators.append(talk.agent)
            talk.agent = label(arguments.get("agent")) or "delegate"

    def _add_observation(self, event: Object) -> None:
        kind, extras = event["observation"], mapping(event.get("extras"))
        if kind == "delegate" and self._delegators:
            self.talk.agent = self._delegators.pop()
        code = (mapping(extras.get("metadata")) or extras).get("exit_code")
        failed = kind in ("error", "user_rejected") or code not in (None, 0, -1)
        call_id = self._call_ids.get(label(event.get("cause")))
        self.talk.result(first(event, "content", "message"), call_id, failed=failed)

    def _add_sdk_event(self, event: Object) -> None:
        talk, kind = self.talk, event["kind"]
        if kind == "SystemPromptEvent":
            talk.prompt("system", event.get("system_prompt"))
        elif kind == "MessageEvent":
            add_message(talk, mapping(event.get("llm_message")))
        elif kind == "ActionEvent":
            talk.join_turn(event.get("llm_response_id"))
            add_reasoning_fields(talk, event)
            if thought := text_of(event.get("thought")):
                talk.reasoning(thought)
            call = mapping(event.get("tool_call"))
            given = (mapping(call.get("function")) or call).get("arguments")
            action = {k: v for k, v in mapping(event.get("action")).items() if k != "kind"}
            call_id = self._call_ids[label(event.get("id"))] = first(event, "tool_call_id", "id")
            talk.call(event.get("tool_name"), given or action, call_id)
        elif kind in ("ObservationEvent", "UserRejectObservation", "AgentErrorEvent"):
            seen = mapping(event.get("observation"))
            content = first(seen, "content", "output") or first(event, "rejection_reason", "error")
            call_id = event.get("tool_call_id") or self._call_ids.get(label(event.get("action_id")))
            failed = kind != "ObservationEvent" or seen.get("is_error") or seen.get("error")
            talk.result(content, call_id, failed=failed)
