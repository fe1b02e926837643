"""SWE-agent's .traj files."""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.chat_messages import (
    add_call,
    add_message,
    add_reasoning_fields,
)
from inspect_proctor.transcripts.json_values import Object, label, objects, string, text_of

_MAIN = (None, "main", "primary")


def is_swe_agent(value: Object) -> bool:
    steps = objects(value.get("trajectory"))[:1]
    return (
        any("action" in step and "observation" in step for step in steps)
        or any("action" in entry and "thought" in entry for entry in objects(value.get("history")))
        or any(is_swe_agent(attempt) for attempt in objects(value.get("attempts"))[:1])
    )


def read_swe_agent(run: Object) -> TranscriptBuilder:
    talk = TranscriptBuilder("swe-agent", run.get("instance_id"))
    for attempt in objects(run.get("attempts")) or [run]:
        history = [entry for entry in objects(attempt.get("history")) if not entry.get("is_demo")]
        steps = objects(attempt.get("trajectory"))
        turns = _add_history(talk, history)
        talk.agent = None
        # The history lacks the last observation, and some files have no history at all.
        if 0 < turns <= len(steps) and talk.parts and talk.parts[-1].kind == "call":
            talk.result(steps[turns - 1].get("observation"))
        for step in steps[turns:]:
            _add_turn(talk, step | {"content": step.get("response")})
            talk.result(step.get("observation"))
    return talk


def _add_history(talk: TranscriptBuilder, history: list[Object]) -> int:
    main = label(history[0].get("agent")) if history else None
    turns, acted = 0, False
    for entry in history:
        name = label(entry.get("agent"))
        talk.agent = None if name == main or name in _MAIN else name
        role = entry.get("role")
        if role == "assistant":
            _add_turn(talk, entry)
            turns += 1
        elif role == "user" and acted:
            talk.result(entry.get("content"))
        else:
            add_message(talk, entry)
        acted = role == "assistant"
    return turns


def _add_turn(talk: TranscriptBuilder, turn: Object) -> None:
    talk.end_turn()
    add_reasoning_fields(talk, turn)
    action = string(turn.get("action")).strip()
    if thought := text_of(turn.get("thought")).strip():
        talk.reasoning(thought)
    elif not action:
        talk.speech(turn.get("content"))
    calls = objects(turn.get("tool_calls"))
    for call in calls:
        add_call(talk, call)
    if action and not calls:
        talk.call("bash", {"command": action})
