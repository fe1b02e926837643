"""Reads SWE-agent's `.traj` files.

A file tells its run twice: `history` has the messages, and `trajectory` has the steps. The history
is read first, and the steps supply what it lacks.
"""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import (
    add_call,
    add_message,
    add_reasoning_fields,
)
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_string,
    objects_in,
    text_of,
)

_MAIN_AGENT_NAMES = (None, "main", "primary")


def is_swe_agent(record: JsonObject) -> bool:
    steps = objects_in(record.get("trajectory"))
    if steps and "action" in steps[0] and "observation" in steps[0]:
        return True
    if any("action" in entry and "thought" in entry for entry in objects_in(record.get("history"))):
        return True
    attempts = objects_in(record.get("attempts"))
    return bool(attempts) and is_swe_agent(attempts[0])


def read_swe_agent(record: JsonObject) -> TranscriptBuilder:
    builder = TranscriptBuilder("swe-agent", record.get("instance_id"))
    for attempt in objects_in(record.get("attempts")) or [record]:
        history = [
            entry for entry in objects_in(attempt.get("history")) if not entry.get("is_demo")
        ]
        steps = objects_in(attempt.get("trajectory"))
        turn_count = _add_history(builder, history)
        builder.agent = None
        # The history lacks the last observation, and some files have no history at all.
        if 0 < turn_count <= len(steps) and builder.parts and builder.parts[-1].kind == "call":
            builder.add_result(steps[turn_count - 1].get("observation"))
        for step in steps[turn_count:]:
            _add_turn(builder, step | {"content": step.get("response")})
            builder.add_result(step.get("observation"))
    return builder


def _add_history(builder: TranscriptBuilder, history: list[JsonObject]) -> int:
    """Adds the messages, and returns how many of them were the model's turns."""
    if not history:
        return 0
    main_names = (*_MAIN_AGENT_NAMES, as_label(history[0].get("agent")))
    turn_count = 0
    previous_role = None
    for entry in history:
        name, role = as_label(entry.get("agent")), entry.get("role")
        builder.agent = None if name in main_names else name
        if role == "assistant":
            _add_turn(builder, entry)
            turn_count += 1
        elif role == "user" and previous_role == "assistant":
            builder.add_result(entry.get("content"))
        else:
            add_message(builder, entry)
        previous_role = role
    return turn_count


def _add_turn(builder: TranscriptBuilder, turn: JsonObject) -> None:
    builder.end_turn()
    add_reasoning_fields(builder, turn)
    action = as_string(turn.get("action")).strip()
    thought = text_of(turn.get("thought")).strip()
    if thought:
        builder.add_reasoning(thought)
    elif not action:
        builder.add_speech(turn.get("content"))
    calls = objects_in(turn.get("tool_calls"))
    for call in calls:
        add_call(builder, call)
    if action and not calls:
        builder.add_call("bash", {"command": action})
