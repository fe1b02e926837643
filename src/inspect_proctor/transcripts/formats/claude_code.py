"""Claude Code's session files, and what it prints with `--output-format stream-json`."""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import add_message
from inspect_proctor.transcripts.json_values import Object, first, label, mapping, string

_OUTPUT_AS_PROMPT = ("<task-notification>", "<local-command-std", "<bash-stdout>")


class ClaudeCode:
    def __init__(self) -> None:
        self.talk = TranscriptBuilder("claude-code")

    @staticmethod
    def knows(record: Object) -> bool:
        kind = record.get("type")
        if kind in ("user", "assistant") and isinstance(record.get("message"), dict):
            return True
        if kind == "result":
            return "session_id" in record and "num_turns" in record
        return bool(kind) and ("parentUuid" in record or "leafUuid" in record)

    def add(self, record: Object, agent: str | None = None) -> None:
        talk, kind = self.talk, record.get("type")
        if record.get("isSidechain"):
            agent = agent or label(record.get("agentId")) or "sidechain"
        talk.agent = agent or label(record.get("parent_tool_use_id"))
        message = mapping(record.get("message"))
        if kind == "assistant" and message.get("model") != "<synthetic>":
            talk.join_turn(message.get("id"))
            add_message(talk, message | {"role": kind}, same_turn=True)
        elif kind == "user":
            self._add_user(record, message)
        elif kind == "progress" and (data := mapping(record.get("data"))):
            name = label(data.get("agentId") or record.get("parentToolUseID"))
            inner = mapping(data.get("message"))
            self.add({"type": inner["role"], "message": inner} if "role" in inner else inner, name)
        elif kind == "attachment":
            attachment = mapping(record.get("attachment"))
            if attachment.get("type") == "queued_command":
                self._add_user(record, {"content": first(attachment, "prompt")})
        elif kind == "result" and not talk.parts:
            talk.speech(record.get("result"))

    def _add_user(self, record: Object, message: Object) -> None:
        talk, content = self.talk, message.get("content")
        if string(content).lstrip().startswith(_OUTPUT_AS_PROMPT):
            talk.result(content, tool="notification")
        elif not (record.get("isCompactSummary") and talk.parts):
            role = "system" if record.get("isMeta") else "user"
            add_message(talk, {"role": role, "content": content})
