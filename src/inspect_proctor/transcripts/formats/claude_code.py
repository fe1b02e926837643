"""Reads Claude Code's session files, and what it prints with `--output-format stream-json`."""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import add_message
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_object,
    as_string,
    first_set,
)

_PROGRAM_OUTPUT_TAGS = ("<task-notification>", "<local-command-std", "<bash-stdout>")
"""A message that begins with one of these has the user's role, but a program wrote it."""


class ClaudeCodeSession:
    """Reads one session, a record at a time. Records of other kinds are ignored."""

    def __init__(self) -> None:
        self.builder = TranscriptBuilder("claude-code")

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        kind = record.get("type")
        if kind in ("user", "assistant") and isinstance(record.get("message"), dict):
            return True
        if kind == "result":
            return "session_id" in record and "num_turns" in record
        return bool(kind) and ("parentUuid" in record or "leafUuid" in record)

    def add(self, record: JsonObject, agent: str | None = None) -> None:
        """Reads a record. `agent` names the sub-agent, for one that was nested in another."""
        builder, kind = self.builder, record.get("type")
        if record.get("isSidechain"):
            agent = agent or as_label(record.get("agentId")) or "sidechain"
        builder.agent = agent or as_label(record.get("parent_tool_use_id"))
        message = as_object(record.get("message"))
        if kind == "assistant" and message.get("model") != "<synthetic>":
            builder.join_turn(message.get("id"))
            add_message(builder, message | {"role": kind}, same_turn=True)
        elif kind == "user":
            self._add_user_content(record, message.get("content"))
        elif kind == "progress":
            self._add_progress(record)
        elif kind == "attachment":
            attachment = as_object(record.get("attachment"))
            if attachment.get("type") == "queued_command":
                self._add_user_content(record, first_set(attachment, "prompt"))
        elif kind == "result" and not builder.parts:
            builder.add_speech(record.get("result"))

    def _add_progress(self, record: JsonObject) -> None:
        """Reads the record or bare message of a sub-agent that a progress record holds."""
        data = as_object(record.get("data"))
        if not data:
            return
        nested = as_object(data.get("message"))
        if "role" in nested:
            nested = {"type": nested["role"], "message": nested}
        self.add(nested, as_label(data.get("agentId") or record.get("parentToolUseID")))

    def _add_user_content(self, record: JsonObject, content: object) -> None:
        # A compaction's summary only repeats what came before, if the file has that.
        repeats_history = record.get("isCompactSummary") and self.builder.parts
        if as_string(content).lstrip().startswith(_PROGRAM_OUTPUT_TAGS):
            self.builder.add_result(content, tool="notification")
        elif not repeats_history:
            role = "system" if record.get("isMeta") else "user"
            add_message(self.builder, {"role": role, "content": content})
