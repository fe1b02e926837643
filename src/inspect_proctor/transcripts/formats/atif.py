"""Harbor's Agent Trajectory Interchange Format."""

from collections import Counter

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import add_message, note_hidden_reasoning
from inspect_proctor.transcripts.json_values import Object, first, label, mapping, objects, string


def is_atif(value: Object) -> bool:
    steps = objects(value.get("steps"))
    return string(value.get("schema_version")).upper().startswith("ATIF") or any(
        "source" in step and "message" in step for step in steps[:1]
    )


def read_atif(trajectory: Object) -> TranscriptBuilder:
    talk = TranscriptBuilder("atif")
    _add(talk, trajectory, None, Counter())
    return talk


def _add(
    talk: TranscriptBuilder, trajectory: Object, agent: str | None, names: Counter[str]
) -> None:
    embedded = objects(trajectory.get("subagent_trajectories"))
    waiting = dict(enumerate(embedded))
    places = {_identity(child): index for index, child in waiting.items()}

    def add_child(index: int | None) -> None:
        if index is not None and (child := waiting.pop(index, None)):
            name = label(mapping(child.get("agent")).get("name")) or "agent"
            names[name] += 1
            _add(talk, child, name if names[name] == 1 else f"{name} {names[name]}", names)
            talk.agent = agent

    talk.agent = agent
    for step in objects(trajectory.get("steps")):
        message = step | {"role": step.get("source"), "content": step.get("message")}
        note_hidden_reasoning(message, mapping(step.get("metrics")).get("extra"))
        add_message(talk, message)
        for result in objects(mapping(step.get("observation")).get("results")):
            for reference in objects(result.get("subagent_trajectory_ref")):
                add_child(places.get(_identity(reference)))
            if result.get("content") is not None:
                failed = mapping(result.get("extra")).get("is_error")
                talk.result(result["content"], result.get("source_call_id"), failed=failed)
    for index in list(waiting):
        add_child(index)


def _identity(value: Object) -> str | None:
    return label(first(value, "trajectory_id", "session_id"))
