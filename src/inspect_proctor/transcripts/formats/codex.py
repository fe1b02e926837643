"""Reads Codex's rollout files, and what `codex exec --json` prints.

A rollout has most things twice: as the model's own item, and as an event for the display. Which
of the two it keeps has changed between versions. So both are read, and each thing is kept once.
"""

from collections import Counter
from typing import Literal

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import (
    add_message,
    is_responses_item,
    role_of,
)
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_list,
    as_object,
    as_string,
    first_set,
    text_of,
)

_Origin = Literal["item", "event"]

_ROLLOUT_RECORD_TYPES = ("session_meta", "response_item", "event_msg", "turn_context")
_CONTEXT_STARTS = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
"""A message that begins with one of these has the user's role, but Codex wrote it."""
# Versions spell event types differently, so these two tables have them without case or underscores.
_PART_KIND_BY_EVENT = {
    "usermessage": "user",
    "agentmessage": "speech",
    "assistantmessage": "speech",
    "plan": "speech",
    "reasoning": "reasoning",
    "agentreasoning": "reasoning",
    "agentreasoningrawcontent": "reasoning",
}
_TOOL_BY_EVENT = {
    **dict.fromkeys(("commandexecution", "execcommandbegin", "execcommandend"), "shell"),
    **dict.fromkeys(("filechange", "patchapplybegin", "patchapplyend"), "apply_patch"),
    **dict.fromkeys(("mcptoolcall", "mcptoolcallbegin", "mcptoolcallend"), "mcp"),
    **dict.fromkeys(("websearch", "websearchend", "extension"), "web_search"),
    **dict.fromkeys(("collabtoolcall", "collabagentspawnend"), "spawn_agent"),
}
_ARGUMENT_KEYS = ("command", "changes", "query", "prompt")


class CodexSession:
    """Reads one session, a record at a time. Records of other kinds are ignored."""

    def __init__(self) -> None:
        self.builder = TranscriptBuilder("codex")
        self._awaiting_copy: Counter[tuple[_Origin, str, str]] = Counter()
        """This counts what was seen only once so far, by its origin, kind and text."""
        self._call_ids_from_events: set[str | None] = set()

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        kind = as_string(record.get("type"))
        return (
            (kind in _ROLLOUT_RECORD_TYPES and "payload" in record)
            or (kind == "thread.started" and "thread_id" in record)
            or (kind.startswith("item.") and "item" in record)
            or ("id" in record and "type" in as_object(record.get("msg")))
            or record.get("record_type") == "state"
        )

    def add(self, record: JsonObject) -> None:
        kind, payload = record.get("type"), as_object(first_set(record, "payload", "msg"))
        if kind == "session_meta":
            if "subagent" in as_object(payload.get("source")) and not self.builder.parts:
                self.builder.agent = as_label(payload.get("agent_nickname")) or "subagent"
        elif kind == "response_item":
            self._add_item(payload)
        elif kind in ("item.started", "item.completed"):
            self._add_event(as_object(record.get("item")), is_done=kind == "item.completed")
        elif kind == "event_msg" or "msg" in record:
            event_type = as_string(payload.get("type"))
            if event_type == "item_completed":
                payload = as_object(payload.get("item"))
            self._add_event(payload, is_done=not event_type.endswith("_begin"))
        elif role_of(record) or is_responses_item(record):
            self._add_item(record)

    def _add_item(self, item: JsonObject) -> None:
        kind, role, content = item.get("type"), role_of(item), item.get("content")
        call_id = as_label(item.get("call_id"))
        if kind == "reasoning":
            self._add_reasoning("item", as_list(item.get("summary")) + as_list(content))
        elif kind == "agent_message":
            self.builder.add_result(content, tool="agent_message")
        elif role in ("user", "assistant"):
            part_kind = "user" if role == "user" else "speech"
            for block in as_list(content) or [content]:
                self._add_text("item", part_kind, text_of(block))
        elif kind == "web_search_call":
            if self._note_first_copy("item", "search", _search_text(item)):
                add_message(self.builder, item)
        elif call_id in self._call_ids_from_events:
            self._call_ids_from_events.remove(call_id)
        else:
            add_message(self.builder, item)

    def _add_event(self, event: JsonObject, *, is_done: bool) -> None:
        kind = as_string(first_set(event, "type", "item_type")).replace("_", "").lower()
        if kind in _TOOL_BY_EVENT:
            self._add_tool_event(_TOOL_BY_EVENT[kind], event, is_done=is_done)
        elif is_done and kind == "reasoning" and "text" not in event:
            blocks = as_list(event.get("summary_text")) + as_list(event.get("raw_content"))
            if blocks:
                self._add_reasoning("event", blocks)
        elif is_done and kind in _PART_KIND_BY_EVENT:
            text = text_of(first_set(event, "message", "text", "content"))
            self._add_text("event", _PART_KIND_BY_EVENT[kind], text)

    def _add_tool_event(self, tool: str, event: JsonObject, *, is_done: bool) -> None:
        """Adds a call and its result, unless the model's own items give them."""
        call_id = as_label(first_set(event, "call_id", "id"))
        if not self.builder.has_call(call_id):
            if tool == "web_search":
                # A search is matched with its item by its text, which is known once it is done.
                if not is_done:
                    return
                if not self._note_first_copy("event", "search", _search_text(event)):
                    return
            self._add_call_from_event(tool, event, call_id)
        elif call_id not in self._call_ids_from_events:
            return
        if is_done:
            result = first_set(event, "aggregated_output", "stdout", "result", "results", "error")
            result = as_object(result).get("Ok", result)
            failed = event.get("exit_code") or event.get("status") in ("failed", "declined")
            self.builder.add_result(
                as_object(result).get("content", result), call_id, failed=failed
            )

    def _add_call_from_event(self, tool: str, event: JsonObject, call_id: str | None) -> None:
        call = as_object(event.get("invocation")) or event
        arguments = first_set(call, "arguments", "action")
        if not arguments:
            arguments = {key: call[key] for key in _ARGUMENT_KEYS if key in call}
        self.builder.add_call(call.get("tool") or tool, arguments, call_id)
        if call_id:
            self._call_ids_from_events.add(call_id)

    def _add_reasoning(self, origin: _Origin, blocks: list[object]) -> None:
        """Adds each block's text. If none has any, it records that the reasoning was hidden."""
        texts = [text for text in map(text_of, blocks) if text]
        for text in texts:
            self._add_text(origin, "reasoning", text)
        if not texts:
            self.builder.add_reasoning("")

    def _add_text(self, origin: _Origin, kind: str, text: str) -> None:
        if not text or not self._note_first_copy(origin, kind, text.strip()):
            return
        if kind == "reasoning":
            self.builder.add_reasoning(text)
        elif kind == "speech":
            self.builder.add_speech(text)
        elif text.lstrip().startswith(_CONTEXT_STARTS):
            self.builder.add_prompt("system", text)
        else:
            self.builder.add_prompt("user", text)

    def _note_first_copy(self, origin: _Origin, kind: str, text: str) -> bool:
        """Counts a sighting. Returns false if it only repeats one from the other origin."""
        other_origin: _Origin = "item" if origin == "event" else "event"
        if self._awaiting_copy[other_origin, kind, text]:
            self._awaiting_copy[other_origin, kind, text] -= 1
            return False
        self._awaiting_copy[origin, kind, text] += 1
        return True


def _search_text(search: JsonObject) -> str:
    """Returns the query of a web search, or the URL that it opened."""
    action = as_object(search.get("action"))
    return text_of(first_set(action, "query", "queries", "url") or search.get("query"))
