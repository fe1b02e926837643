"""Codex's rollout files, and what `codex exec --json` prints.

A rollout has most things twice, as the model's own item and as an event for the display, and
which of the two it keeps has changed between versions. Both are read, and each thing is kept once.
"""

from collections import Counter

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import add_message, is_item, role_of
from inspect_proctor.transcripts.json_values import (
    Object,
    first,
    label,
    listed,
    mapping,
    string,
    text_of,
)

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context")
_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
_SAID = {
    "usermessage": "user",
    "agentmessage": "speech",
    "assistantmessage": "speech",
    "plan": "speech",
    "reasoning": "reasoning",
    "agentreasoning": "reasoning",
    "agentreasoningrawcontent": "reasoning",
}
_TOOLS = {
    **dict.fromkeys(("commandexecution", "execcommandbegin", "execcommandend"), "shell"),
    **dict.fromkeys(("filechange", "patchapplybegin", "patchapplyend"), "apply_patch"),
    **dict.fromkeys(("mcptoolcall", "mcptoolcallbegin", "mcptoolcallend"), "mcp"),
    **dict.fromkeys(("websearch", "websearchend", "extension"), "web_search"),
    **dict.fromkeys(("collabtoolcall", "collabagentspawnend"), "spawn_agent"),
}


class Codex:
    def __init__(self) -> None:
        self.talk = TranscriptBuilder("codex")
        self._unmatched: Counter[tuple[bool, str, str]] = Counter()
        self._from_events: set[str | None] = set()

    @staticmethod
    def knows(record: Object) -> bool:
        kind = string(record.get("type"))
        return (
            (kind in _ENVELOPES and "payload" in record)
            or (kind == "thread.started" and "thread_id" in record)
            or (kind.startswith("item.") and "item" in record)
            or ("id" in record and "type" in mapping(record.get("msg")))
            or record.get("record_type") == "state"
        )

    def add(self, record: Object) -> None:
        kind, payload = record.get("type"), mapping(first(record, "payload", "msg"))
        if kind == "session_meta":
            if "subagent" in mapping(payload.get("source")) and not self.talk.parts:
                self.talk.agent = label(payload.get("agent_nickname")) or "subagent"
        elif kind == "response_item":
            self._add_item(payload)
        elif kind in ("item.started", "item.completed"):
            self._add_event(mapping(record.get("item")), done=kind == "item.completed")
        elif kind == "event_msg" or "msg" in record:
            event = payload.get("item") if payload.get("type") == "item_completed" else payload
            self._add_event(mapping(event), done=not string(payload.get("type")).endswith("_begin"))
        elif role_of(record) or is_item(record):
            self._add_item(record)

    def _add_item(self, item: Object) -> None:
        kind, role = item.get("type"), role_of(item)
        if kind == "reasoning":
            self._add_reasoning(listed(item.get("summary")) + listed(item.get("content")), False)
        elif kind == "agent_message":
            self.talk.result(item.get("content"), tool="agent_message")
        elif role in ("user", "assistant"):
            content = item.get("content")
            for text in map(text_of, listed(content) or [content]):
                self._say("user" if role == "user" else "speech", text, False)
        elif kind == "web_search_call":
            if self._is_new(False, "search", _sought(item)):
                add_message(self.talk, item)
        elif (call_id := label(item.get("call_id"))) in self._from_events:
            self._from_events.remove(call_id)
        else:
            add_message(self.talk, item)

    def _add_event(self, event: Object, *, done: bool) -> None:
        kind = string(first(event, "type", "item_type")).replace("_", "").lower()
        if kind in _TOOLS:
            self._add_tool(_TOOLS[kind], event, done=done)
        elif done and kind == "reasoning" and "text" not in event:
            if texts := listed(event.get("summary_text")) + listed(event.get("raw_content")):
                self._add_reasoning(texts, True)
        elif done and kind in _SAID:
            self._say(_SAID[kind], text_of(first(event, "message", "text", "content")), True)

    def _add_tool(self, tool: str, event: Object, *, done: bool) -> None:
        talk, call_id = self.talk, label(first(event, "call_id", "id"))
        if not talk.has_call(call_id):
            if tool == "web_search" and not (done and self._is_new(True, "search", _sought(event))):
                return
            source = mapping(event.get("invocation")) or event
            keys = ("command", "changes", "query", "prompt")
            arguments = first(source, "arguments", "action") or {
                key: source[key] for key in keys if key in source
            }
            talk.call(source.get("tool") or tool, arguments, call_id)
            if call_id:
                self._from_events.add(call_id)
        elif call_id not in self._from_events:
            return
        if done:
            result = first(event, "aggregated_output", "stdout", "result", "results", "error")
            result = mapping(result).get("Ok", result)
            failed = event.get("exit_code") or event.get("status") in ("failed", "declined")
            talk.result(mapping(result).get("content", result), call_id, failed=failed)

    def _add_reasoning(self, pieces: list[object], is_event: bool) -> None:
        texts = [text for piece in pieces if (text := text_of(piece))]
        for text in texts:
            self._say("reasoning", text, is_event)
        if not texts:
            self.talk.reasoning("")

    def _say(self, kind: str, text: str, is_event: bool) -> None:
        if not text or not self._is_new(is_event, kind, text.strip()):
            return
        if kind == "reasoning":
            self.talk.reasoning(text)
        elif kind == "speech":
            self.talk.speech(text)
        else:
            self.talk.prompt("system" if text.lstrip().startswith(_CONTEXT) else "user", text)

    def _is_new(self, is_event: bool, kind: str, text: str) -> bool:
        if self._unmatched[not is_event, kind, text]:
            self._unmatched[not is_event, kind, text] -= 1
            return False
        self._unmatched[is_event, kind, text] += 1
        return True


def _sought(search: Object) -> str:
    action = mapping(search.get("action"))
    return text_of(first(action, "query", "queries", "url") or search.get("query"))
