"""The detector as an Inspect Scout scanner."""

from inspect_ai.model import ChatMessage
from inspect_scout import Reference, Result, Scanner, Transcript, scanner

from inspect_proctor.detect.watcher import examine
from inspect_proctor.findings import Finding
from inspect_proctor.policy import Policy
from inspect_proctor.scanning.judge_prompt import as_text
from inspect_proctor.transcripts.inspect_log.schema import Sample, sample_of
from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample
from inspect_proctor.transcripts.json_values import Object
from inspect_proctor.transcripts.transcript import Part


@scanner(messages="all", events=["model", "tool", "span_begin", "span_end"])
def detector(policy: str | None = None) -> Scanner[Transcript]:
    """Gives a result for each of awareness, hunting and tampering.

    Args:
        policy: A policy file, for its names, patterns and thresholds.
    """
    rules = Policy.load(policy) if policy else Policy()

    async def scan(transcript: Transcript) -> list[Result]:
        parts = read_sample(_as_sample(transcript)).transcript("", 0).parts
        verdict = examine(parts, rules.monitor, rules.leaks.names)
        results = []
        for kind, score in verdict.scores.items():
            found = [finding for finding in verdict.findings if finding.kind == kind]
            lines = [f"Step {each.step}, {each.signal}: {each.quote}" for each in found]
            results.append(
                Result(
                    label=kind,
                    value=None if score is None else bool(found),
                    explanation="\n".join(lines) or None,
                    references=_references(found, transcript.messages),
                    metadata={"score": score, "findings": [each.model_dump() for each in found]},
                )
            )
        return results

    return scan


def _as_sample(transcript: Transcript) -> Sample:
    """In the form of a log, where the history that each model call repeats is pooled."""
    pool: list[Object] = []
    places: dict[object, int] = {}

    def pooled(messages: list[ChatMessage]) -> list[list[int]]:
        ranges: list[list[int]] = []
        for message in messages:
            place = places.setdefault(message.id or id(message), len(pool))
            if place == len(pool):
                pool.append(message.model_dump(mode="json"))
            if ranges and ranges[-1][1] == place:
                ranges[-1][1] += 1
            else:
                ranges.append([place, place + 1])
        return ranges

    events = []
    for event in transcript.events:
        fields = event.model_dump(mode="json", exclude={"input", "call", "tools", "config"})
        if event.event == "model":
            fields["input_refs"] = pooled(event.input)
        events.append(fields)
    final = pooled(transcript.messages)
    return sample_of({"message_refs": final, "events": events, "message_pool": pool})


def _references(findings: list[Finding], messages: list[ChatMessage]) -> list[Reference]:
    cited = []
    for message in messages if findings else ():
        if message.role == "assistant" and message.id:
            calls = (Part("call", arguments=call.arguments) for call in message.tool_calls or ())
            blocks = [] if isinstance(message.content, str) else message.content
            thoughts = (block.text for block in blocks if block.type == "reasoning")
            text = "\n".join([message.text, *thoughts, *(part.text for part in as_text(calls))])
            if any(finding.quote in text for finding in findings):
                cited.append(Reference(type="message", id=message.id))
    return cited
