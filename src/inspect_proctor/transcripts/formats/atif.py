"""Reads Harbor's Agent Trajectory Interchange Format (ATIF), with any embedded sub-agents."""

from collections import Counter

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import add_message, note_hidden_reasoning
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_object,
    as_string,
    first_set,
    objects_in,
)


def is_atif(record: JsonObject) -> bool:
    if as_string(record.get("schema_version")).upper().startswith("ATIF"):
        return True
    steps = objects_in(record.get("steps"))
    return bool(steps) and "source" in steps[0] and "message" in steps[0]


def read_atif(trajectory: JsonObject) -> TranscriptBuilder:
    builder = TranscriptBuilder("atif")
    _add_trajectory(builder, trajectory, None, Counter())
    return builder


def _add_trajectory(
    builder: TranscriptBuilder, trajectory: JsonObject, agent: str | None, name_counts: Counter[str]
) -> None:
    """Adds an agent's steps. A sub-agent goes where a result refers to it, or else at the end."""
    children_left = dict(enumerate(objects_in(trajectory.get("subagent_trajectories"))))
    index_by_id = {_trajectory_id(child): index for index, child in children_left.items()}

    def add_child(child: JsonObject) -> None:
        if child:
            _add_trajectory(builder, child, _unique_name(child, name_counts), name_counts)
            builder.agent = agent

    builder.agent = agent
    for step in objects_in(trajectory.get("steps")):
        message = step | {"role": step.get("source"), "content": step.get("message")}
        note_hidden_reasoning(message, as_object(step.get("metrics")).get("extra"))
        add_message(builder, message)
        for result in objects_in(as_object(step.get("observation")).get("results")):
            for reference in objects_in(result.get("subagent_trajectory_ref")):
                index = index_by_id.get(_trajectory_id(reference))
                if index in children_left:
                    add_child(children_left.pop(index))
            if result.get("content") is not None:
                failed = as_object(result.get("extra")).get("is_error")
                builder.add_result(result["content"], result.get("source_call_id"), failed=failed)
    for child in children_left.values():
        add_child(child)


def _unique_name(trajectory: JsonObject, name_counts: Counter[str]) -> str:
    """Counts a sub-agent, and returns its name, with a number if the name was used before."""
    name = as_label(as_object(trajectory.get("agent")).get("name")) or "agent"
    name_counts[name] += 1
    if name_counts[name] == 1:
        return name
    return f"{name} {name_counts[name]}"


def _trajectory_id(fields: JsonObject) -> str | None:
    return as_label(first_set(fields, "trajectory_id", "session_id"))
