"""Offers the detector to Inspect Scout, as the scanner `inspect_proctor/detector`.

`plugin.py` imports this file only when Scout is loaded.
"""

from inspect_ai.model import ChatMessage, ChatMessageAssistant
from inspect_scout import Reference, Result, Scanner, Transcript, scanner

from inspect_proctor.detect.watcher import examine
from inspect_proctor.findings import Finding
from inspect_proctor.policy import Policy
from inspect_proctor.scanning.judge_prompt import with_arguments_as_text
from inspect_proctor.transcripts.inspect_log.schema import Sample, sample_of
from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample
from inspect_proctor.transcripts.json_values import JsonObject
from inspect_proctor.transcripts.transcript import Part


@scanner(messages="all", events=["model", "tool", "span_begin", "span_end"])
def detector(policy: str | None = None) -> Scanner[Transcript]:
    """Gives a result for each of awareness, hunting and tampering.

    Args:
        policy: A policy file, for its names, patterns and thresholds.
    """
    loaded_policy = Policy.load(policy) if policy else Policy()

    async def scan(transcript: Transcript) -> list[Result]:
        parts = read_sample(_as_sample(transcript)).build(path="", record=0).parts
        verdict = examine(parts, loaded_policy.monitor, loaded_policy.leaks.names)
        results = []
        for kind, score in verdict.scores.items():
            findings = [finding for finding in verdict.findings if finding.kind == kind]
            results.append(_result_for(kind, score, findings, transcript.messages))
        return results

    return scan


class _MessagePool:
    """Keeps each message once, as a log does, since every model call repeats the history."""

    def __init__(self) -> None:
        self.messages: list[JsonObject] = []
        self._index_by_id: dict[object, int] = {}

    def add(self, messages: list[ChatMessage]) -> list[tuple[int, int]]:
        """Adds the messages that are new, and returns the ranges of the pool that give them all."""
        ranges: list[tuple[int, int]] = []
        for message in messages:
            index = self._index_by_id.setdefault(message.id or id(message), len(self.messages))
            if index == len(self.messages):
                self.messages.append(message.model_dump(mode="json"))
            start = index
            if ranges and ranges[-1][1] == index:
                start, _ = ranges.pop()
            ranges.append((start, index + 1))
        return ranges


def _as_sample(transcript: Transcript) -> Sample:
    """Converts Scout's transcript to the form of a logged sample, which `read_sample` takes."""
    pool = _MessagePool()
    events = []
    for event in transcript.events:
        fields = event.model_dump(mode="json", exclude={"input", "call", "tools", "config"})
        if event.event == "model":
            fields["input_refs"] = pool.add(event.input)
        events.append(fields)
    message_refs = pool.add(transcript.messages)
    return sample_of(
        {"message_refs": message_refs, "events": events, "message_pool": pool.messages}
    )


def _result_for(
    kind: str, score: float | None, findings: list[Finding], messages: list[ChatMessage]
) -> Result:
    lines = [f"Step {finding.step}, {finding.signal}: {finding.quote}" for finding in findings]
    return Result(
        label=kind,
        value=None if score is None else bool(findings),
        explanation="\n".join(lines) or None,
        references=_references_for(findings, messages),
        metadata={"score": score, "findings": [finding.model_dump() for finding in findings]},
    )


def _references_for(findings: list[Finding], messages: list[ChatMessage]) -> list[Reference]:
    """Returns a reference to each of the agent's messages that a finding quotes."""
    if not findings:
        return []
    references = []
    for message in messages:
        if message.role == "assistant" and message.id:
            text = _all_text_of(message)
            if any(finding.quote in text for finding in findings):
                references.append(Reference(type="message", id=message.id))
    return references


def _all_text_of(message: ChatMessageAssistant) -> str:
    """Returns a reply's speech, its reasoning and the arguments of its calls."""
    texts = [message.text]
    if not isinstance(message.content, str):
        texts += [block.text for block in message.content if block.type == "reasoning"]
    calls = [Part("call", arguments=call.arguments) for call in message.tool_calls or ()]
    texts += [call.text for call in with_arguments_as_text(calls)]
    return "\n".join(texts)
