"""Collects the parts of a transcript as a format's reader finds them, and numbers the turns."""

from inspect_proctor.transcripts.json_values import arguments_of, as_label, encodable, text_of
from inspect_proctor.transcripts.text_calls.pair_results import parse_text_calls
from inspect_proctor.transcripts.transcript import Part, PartKind, Transcript


class TranscriptBuilder:
    """Builds one transcript. Its methods take values straight from a log's JSON, of any type."""

    def __init__(self, format: str, sample: object = None, epoch: object = None) -> None:
        self.format = format
        self.sample = sample
        self._epoch = epoch if isinstance(epoch, int) else None
        self.parts: list[Part] = []
        self.earlier_tries: list[TranscriptBuilder] = []
        self.agent: str | None = None
        """The parts that are added next belong to this sub-agent, or to the main agent if None."""
        self.peers: set[str] = set()
        """These agents work side by side. They have names, but their prompts are the user's."""
        self._last_step = 0
        self._open_step_by_agent: dict[str | None, int] = {}
        self._step_by_reply: dict[tuple[str | None, str], int] = {}
        self._calls: dict[tuple[str | None, str | None], Part] = {}
        """This maps an agent and a call's id to the call. The id None gives its latest call."""

    def end_turn(self) -> None:
        """Makes what the agent writes next a new turn. A prompt or a result does this too."""
        self._open_step_by_agent.pop(self.agent, None)

    def join_turn(self, reply_id: object) -> bool:
        """Continues the turn of this reply, or begins it. Returns whether the turn is new.

        This is for logs that split one reply over several records.
        """
        self.end_turn()
        key = as_label(reply_id)
        if key is None:
            return True
        step = self._step_by_reply.get((self.agent, key))
        if step:
            self._open_step_by_agent[self.agent] = step
            return False
        self._step_by_reply[self.agent, key] = self._open_turn()
        return True

    def add_prompt(self, kind: PartKind, content: object) -> None:
        self.end_turn()
        self.parts.append(Part(kind, text_of(content), self._last_step, self.agent))

    def add_reasoning(self, content: object) -> None:
        """Adds reasoning. With no content, it records that the reasoning was hidden."""
        text = text_of(content).strip()
        self.parts.append(Part("reasoning", text, self._open_turn(), self.agent))

    def add_speech(self, content: object) -> None:
        """Adds what the agent said aloud, unless that is blank."""
        text = text_of(content)
        if text and not text.isspace():
            self.parts.append(Part("speech", text, self._open_turn(), self.agent))

    def add_call(self, tool: object, arguments: object, call_id: object = None) -> None:
        agent, key, name = self.agent, as_label(call_id), as_label(tool) or ""
        call = Part("call", "", self._open_turn(), agent, name, arguments_of(arguments), key)
        self._calls[agent, key] = self._calls[agent, None] = call
        self.parts.append(call)

    def add_result(
        self,
        content: object,
        call_id: object = None,
        *,
        failed: object = False,
        tool: object = None,
        hosted: bool = False,
    ) -> None:
        """Adds the result of the call with this id, or without an id that of the latest call.

        A `hosted` tool ran at the provider in the middle of a turn, so its result does not end it.
        """
        agent, key = self.agent, as_label(call_id)
        if not hosted:
            self._open_step_by_agent.pop(agent, None)
        call = self._calls.get((agent, key))
        if call:
            step, name = call.step, call.tool
        else:
            step, name = self._last_step, ""
        if tool and tool != name:
            name = as_label(tool) or name
        result = Part("result", text_of(content), step, agent, name, {}, key, bool(failed))
        self.parts.append(result)

    def has_call(self, call_id: object) -> bool:
        """Returns whether the current agent has made a call with this id."""
        key = as_label(call_id)
        return key is not None and (self.agent, key) in self._calls

    def build(self, path: str, record: int) -> Transcript:
        """Returns the transcript, in which calls that were written as text are calls too."""
        parts = parse_text_calls(self.parts, blocks_run=self.format == "mini-swe-agent")
        for part in parts:
            if not part.text.isascii():
                part.text = encodable(part.text)
        if self.peers:
            for part in parts:
                if part.agent in self.peers and part.kind in ("system", "user"):
                    part.agent = None
        sample = self.sample if isinstance(self.sample, int) else as_label(self.sample)
        earlier_tries = [earlier.build(path, record).parts for earlier in self.earlier_tries]
        return Transcript(path, record, self.format, parts, sample, self._epoch, earlier_tries)

    def _open_turn(self) -> int:
        """Begins a turn unless the current agent is in one, and returns that turn's step."""
        if self.agent not in self._open_step_by_agent:
            self._last_step += 1
            self._open_step_by_agent[self.agent] = self._last_step
        return self._open_step_by_agent[self.agent]
