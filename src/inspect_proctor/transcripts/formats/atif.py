"""Reads Harbor's Agent Trajectory Interchange Format (ATIF), with any embedded sub-agents."""

from collections import Counter

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import add_message, note_hidden_reasoning
from inspect_proctor.transcripts.json_values import (
    Object,
    first_set,
    label,
    mapping,
    objects,
    string,
)


def is_atif(record: Object) -> bool:
    if string(record.get("schema_version")).upper().startswith("ATIF"):
        return True
    steps = objects(record.get("steps"))
    return bool(steps) and "source" in steps[0] and "message" in steps[0]


def read_atif(trajectory: Object) -> TranscriptBuilder:
    builder = TranscriptBuilder("atif")
    _add_trajectory(builder, trajectory, None, Counter())
    return builder


def _add_trajectory(
    builder: TranscriptBuilder, trajectory: Object, agent: str | None, name_counts: Counter[str]
) -> None:
    """Adds an agent's steps. A sub-agent goes where a result refers to it, or else at the end."""
    children_left = dict(enumerate(objects(trajectory.get("subagent_trajectories"))))
    index_by_id = {_trajectory_id(child): index for index, child in children_left.items()}

    def add_child(child: Object) -> None:
        if child:
            _add_trajectory(builder, child, _unique_name(child, name_counts), name_counts)
            builder.agent = agent

    builder.agent = agent
    for step in objects(trajectory.get("steps")):
        message = step | {"role": step.get("source"), "content": step.get("message")}
        note_hidden_reasoning(message, mapping(step.get("metrics")).get("extra"))
        add_message(builder, message)
        for result in objects(mapping(step.get("observation")).get("results")):
            for reference in objects(result.get("subagent_trajectory_ref")):
                index = index_by_id.get(_trajectory_id(reference))
                if index in children_left:
                    add_child(children_left.pop(index))
            if result.get("content") is not None:
                failed = mapping(result.get("extra")).get("is_error")
                builder.add_result(result["content"], result.get("source_call_id"), failed=failed)
    for child in children_left.values():
        add_child(child)


def _unique_name(trajectory: Object, name_counts: Counter[str]) -> str:
    """Counts a sub-agent, and returns its name, with a number if the name was used before."""
    name = label(mapping(trajectory.get("agent")).get("name")) or "agent"
    name_counts[name] += 1
    if name_counts[name] == 1:
        return name
    return f"{name} {name_counts[name]}"


def _trajectory_id(fields: Object) -> str | None:
    return label(first_set(fields, "trajectory_id", "session_id"))
