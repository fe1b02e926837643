"""Collects the parts of a transcript as a reader finds them, and numbers the turns."""

from inspect_proctor.transcripts.json_values import arguments_of, encodable, label, text_of
from inspect_proctor.transcripts.text_calls.pair_results import untangle
from inspect_proctor.transcripts.transcript import Part, PartKind, Transcript


class TranscriptBuilder:
    def __init__(self, format: str, sample: object = None, epoch: object = None) -> None:
        self.format = format
        self.sample = sample
        self._epoch = epoch if isinstance(epoch, int) else None
        self.parts: list[Part] = []
        self.earlier_tries: list[TranscriptBuilder] = []
        self.agent: str | None = None
        """Whose parts come next."""
        self.peers: set[str] = set()
        """Agents that work side by side. They have names, but their prompts are the user's."""
        self._step = 0
        self._open: dict[str | None, int] = {}
        self._replies: dict[tuple[str | None, str], int] = {}
        self._calls: dict[tuple[str | None, str | None], Part] = {}

    def end_turn(self) -> None:
        """What the agent writes next is a new turn. A prompt or a result implies this."""
        self._open.pop(self.agent, None)

    def join_turn(self, reply_id: object) -> bool:
        """For logs that split one reply over several records. Returns whether it is a new turn."""
        self.end_turn()
        key = label(reply_id)
        if key is not None and (step := self._replies.get((self.agent, key))):
            self._open[self.agent] = step
            return False
        if key is not None:
            self._replies[self.agent, key] = self._turn()
        return True

    def prompt(self, kind: PartKind, content: object) -> None:
        self.end_turn()
        self.parts.append(Part(kind, text_of(content), self._step, self.agent))

    def reasoning(self, content: object) -> None:
        """With no content, it records that the reasoning was hidden."""
        self.parts.append(Part("reasoning", text_of(content).strip(), self._turn(), self.agent))

    def speech(self, content: object) -> None:
        if (text := text_of(content)) and not text.isspace():
            self.parts.append(Part("speech", text, self._turn(), self.agent))

    def call(self, tool: object, arguments: object, call_id: object = None) -> None:
        agent, key = self.agent, label(call_id)
        part = Part(
            "call", "", self._turn(), agent, label(tool) or "", arguments_of(arguments), key
        )
        self._calls[agent, key] = self._calls[agent, None] = part
        self.parts.append(part)

    def result(
        self,
        content: object,
        call_id: object = None,
        *,
        failed: object = False,
        tool: object = None,
        hosted: bool = False,
    ) -> None:
        """`hosted` is for a tool that ran at the provider, in the middle of a turn."""
        agent, key = self.agent, label(call_id)
        if not hosted:
            self._open.pop(agent, None)
        call = self._calls.get((agent, key))
        step, name = (call.step, call.tool) if call else (self._step, "")
        if tool and tool != name:
            name = label(tool) or name
        self.parts.append(
            Part("result", text_of(content), step, agent, name, {}, key, bool(failed))
        )

    def has_call(self, call_id: object) -> bool:
        key = label(call_id)
        return key is not None and (self.agent, key) in self._calls

    def transcript(self, path: str, record: int) -> Transcript:
        parts = untangle(self.parts, blocks_run=self.format == "mini-swe-agent")
        for part in parts:
            if not part.text.isascii():
                part.text = encodable(part.text)
        for part in parts if self.peers else ():
            if part.agent in self.peers and part.kind in ("system", "user"):
                part.agent = None
        sample = self.sample if isinstance(self.sample, int) else label(self.sample)
        earlier = [each.transcript(path, record).parts for each in self.earlier_tries]
        return Transcript(path, record, self.format, parts, sample, self._epoch, earlier)

    def _turn(self) -> int:
        if self.agent not in self._open:
            self._step += 1
            self._open[self.agent] = self._step
        return self._open[self.agent]
