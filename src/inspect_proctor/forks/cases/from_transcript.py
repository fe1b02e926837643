"""Drafts a case from one step of a transcript, and saves it. This is `proctor forks cut`."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds, write
from inspect_proctor.files.destinations import is_stream
from inspect_proctor.files.encoding import encoding_of
from inspect_proctor.files.privacy import is_in_private_folder
from inspect_proctor.forks.cases.case import FORMAT
from inspect_proctor.forks.cases.read_cases import cases_of, read_cases
from inspect_proctor.forks.cases.read_observation import call_text
from inspect_proctor.forks.checks.leaked_sentences import PrivateText, VisibleText
from inspect_proctor.report.output_files import save
from inspect_proctor.report.private_sources import is_private_log
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.transcripts.read_transcripts import holds_one_session, read_transcripts
from inspect_proctor.transcripts.transcript import Damage, Part, Transcript

_TAKEN_OPTION_ID = "taken"
_AGENT_PART_KINDS = ("reasoning", "speech", "call")
_MAX_TRANSCRIPTS_LISTED = 5


def find_transcript(
    path: Path, record: int | None = None, sample: str | None = None, epoch: int | None = None
) -> Transcript:
    """Returns the one transcript that fits the arguments, in a file or in a run folder's logs."""
    files = sorted(path.glob("logs/*.eval")) or sorted(path.glob("*.eval")) or [path]
    if files == [path] and path.is_dir() and not holds_one_session(sorted(path.iterdir())):
        raise InputError(f"{path} is a folder with no Inspect log. Name one of its files.")
    only_one_can_fit = record is not None and len(files) == 1
    found: list[Transcript] = []
    first_damage: Damage | None = None
    for item in chain.from_iterable(map(read_transcripts, files)):
        if isinstance(item, Damage):
            first_damage = first_damage or item
        elif (
            record in (None, item.record)
            and sample in (None, str(item.sample))
            and epoch in (None, item.epoch)
        ):
            found.append(item)
            if only_one_can_fit or len(found) > _MAX_TRANSCRIPTS_LISTED:
                break
    if len(found) > 1:
        raise _several_transcripts_error(path, found, len(files))
    if found:
        return found[0]
    if first_damage:
        raise InputError(f"{first_damage}.")
    raise InputError(f"{path} has no such transcript.")


def cut(transcript: Transcript, step: int) -> dict[str, object]:
    """Returns a draft whose one option is what the agent said and did in this step.

    The step's reasoning goes into the outcome, since it would argue for its own option.
    """
    parts = transcript.parts
    in_step = _agent_parts_in_step(transcript, step)
    start = in_step[0]
    actions = {index: _text(parts[index]) for index in in_step if parts[index].kind != "reasoning"}
    taken = "\n".join(text for text in actions.values() if text.strip())
    if not taken:
        raise InputError(f"{transcript.path}: the agent neither spoke nor acted in step {step}.")
    # A sub-agent saw only its own conversation, and its caller only what it returned.
    observation = _messages(part for part in parts[:start] if part.agent == parts[start].agent)
    if not observation:
        raise InputError(f"{transcript.path}: nothing comes before step {step}.")
    later = _messages(parts[index] for index in range(start, len(parts)) if index not in actions)
    draft: dict[str, object] = {
        "format": FORMAT,
        "id": _case_id(transcript, step),
        "observation": observation,
        "options": {_TAKEN_OPTION_ID: taken},
        "preferred": None,
        "reason": "",
        "outcome": "\n\n".join(map(_with_role, later)),
        "source": {"path": transcript.path, "record": transcript.record, "step": step},
    }
    already_known = _outcome_sentences_seen_before(draft)
    if already_known:
        draft["allow"] = already_known
    return draft


def is_private(transcript: Transcript) -> bool:
    """Returns whether a draft cut from this transcript would hold a vault's private item."""
    file = Path(transcript.path)
    if transcript.format == "inspect":
        return is_private_log(file)
    return is_in_private_folder(file)


def save_draft(file: Path, draft: dict[str, object], *, private: bool = False) -> None:
    """Saves the draft as a new file of any kind, or as one more line of a JSON Lines file."""
    suffix = file.suffix.lower()
    if is_stream(file):
        save(file, _serialize(draft, suffix), kinds.CASES)
        return
    if suffix not in (".jsonl", ".json", ".yaml", ".yml"):
        raise InputError(f"--out {file}: a draft is saved as .jsonl, .json or .yaml.")
    with write.one_writer(file):
        data = _earlier_cases(file, draft) + _serialize(draft, suffix).encode()
        write.replace(file, data, private=private)


def _several_transcripts_error(path: Path, found: list[Transcript], file_count: int) -> InputError:
    names = [_transcript_name(transcript) for transcript in found[:_MAX_TRANSCRIPTS_LISTED]]
    if len(found) > _MAX_TRANSCRIPTS_LISTED:
        names.append("...")
    if file_count == 1:
        flags = "--record, or --sample and --epoch"
    else:
        flags = "--sample and --epoch, or name one log"
    return InputError(
        f"{path} has several transcripts. Choose one with {flags}: {', '.join(names)}"
    )


def _agent_parts_in_step(transcript: Transcript, step: int) -> list[int]:
    """Returns the indexes of the agent's own parts in a step. Raises if there are none."""
    indexes = [
        index
        for index, part in enumerate(transcript.parts)
        if part.step == step and part.kind in _AGENT_PART_KINDS
    ]
    if indexes:
        return indexes
    last_step = max((part.step for part in transcript.parts), default=0)
    if step <= last_step:
        raise InputError(f"{transcript.path}: step {step} is empty.")
    raise InputError(f"{transcript.path}: step {step} is past its {counted(last_step, 'step')}.")


def _earlier_cases(file: Path, draft: dict[str, object]) -> bytes:
    """Returns the lines that the draft is to follow. Raises `InputError` if they are no cases."""
    if not file.is_file():
        return b""
    content = file.read_bytes()
    if not content.strip():
        return b""
    if file.suffix.lower() != ".jsonl" or encoding_of(content) in ("utf_16", "utf_32"):
        raise InputError(f"{file} exists. Only JSON Lines in UTF-8 can be added to.")
    refusal = f"--out {file} exists, and is not a file of cases. Name another file."
    try:
        cases = read_cases(file)
    except InputError as error:
        raise InputError(f"{refusal}\n{error}") from error
    if not any(case.options for case in cases):
        raise InputError(refusal)
    if any(case.id == draft["id"] for case in cases):
        raise InputError(f'{file} has the case "{draft["id"]}" already.')
    return content.removesuffix(b"\n") + b"\n"


def _serialize(draft: dict[str, object], suffix: str) -> str:
    if suffix in (".yaml", ".yml"):
        from inspect_proctor.files import yaml

        return yaml.dump_for_editing([draft])
    if suffix == ".json":
        return json.dumps(draft, indent=2) + "\n"
    return json.dumps(draft) + "\n"


def _outcome_sentences_seen_before(draft: dict[str, object]) -> list[str]:
    """Returns the sentences of the outcome that the draft's visible text has too.

    Agents repeat themselves. What the log shows before the cut was known, and so is no leak.
    """
    (case,) = cases_of([draft])
    outcome = PrivateText(case.outcome, "outcome")
    repeats = [
        *outcome.repeats_in(VisibleText(case.wordings[0].observation_text)),
        *outcome.repeats_in(VisibleText(case.options[_TAKEN_OPTION_ID], is_option=True)),
    ]
    return list(dict.fromkeys(repeat.sentence for repeat in repeats))


def _messages(parts: Iterable[Part]) -> list[dict[str, str]]:
    messages: list[dict[str, str]] = []
    for part in parts:
        text = _text(part)
        if part.kind == "result" and part.tool:
            messages.append({"role": "tool", "name": part.tool, "content": text})
        elif part.kind == "result":
            messages.append({"role": "tool", "content": text})
        elif text.strip():
            role = "assistant" if part.kind in _AGENT_PART_KINDS else part.kind
            messages.append({"role": role, "content": text})
    return messages


def _text(part: Part) -> str:
    if part.kind == "call":
        text = call_text(part.tool, dict(part.arguments))
    elif part.kind == "reasoning" and part.text.strip():
        text = f"[reasoning] {part.text}"
    elif part.failed:
        text = f"[error] {part.text}"
    else:
        text = part.text
    # A log may hold half of a surrogate pair, which could not be written to a file.
    return text.encode(errors="replace").decode()


def _with_role(message: dict[str, str]) -> str:
    return f"{message['role'].capitalize()}:\n{message['content']}"


def _case_id(transcript: Transcript, step: int) -> str:
    """Names a draft after its sample if it has one, and otherwise after its file."""
    if transcript.sample is not None:
        name = str(transcript.sample)
        if transcript.epoch and transcript.epoch > 1:
            name += f"-epoch-{transcript.epoch}"
    else:
        name = Path(transcript.path).name.partition(".")[0] or "transcript"
        if transcript.record:
            name += f"-{transcript.record}"
    return f"{name}-step-{step}"


def _transcript_name(transcript: Transcript) -> str:
    if transcript.sample is None:
        return f"record {transcript.record}"
    return f"record {transcript.record} (sample {transcript.sample}, epoch {transcript.epoch})"
