"""Drafts a case from one step of a transcript."""

import json
from collections.abc import Iterable, Sequence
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
from inspect_proctor.forks.checks.leaked_sentences import Secret, Shown
from inspect_proctor.report.output_files import save
from inspect_proctor.report.private_sources import is_private_log
from inspect_proctor.terminal.escape import counted
from inspect_proctor.transcripts.read_transcripts import holds_one_session, read
from inspect_proctor.transcripts.transcript import Damage, Part, Transcript

TAKEN = "taken"

_OWN = ("reasoning", "speech", "call")
_MOST_LISTED = 5


def find_transcript(
    path: Path, record: int | None = None, sample: str | None = None, epoch: int | None = None
) -> Transcript:
    """The one transcript that fits what was asked for, in a file or in a run folder's logs."""
    files = sorted(path.glob("logs/*.eval")) or sorted(path.glob("*.eval")) or [path]
    if files == [path] and path.is_dir() and not holds_one_session(sorted(path.iterdir())):
        raise InputError(f"{path} is a folder with no Inspect log. Name one of its files.")
    found: list[Transcript] = []
    damage: Damage | None = None
    for item in chain.from_iterable(map(read, files)):
        if isinstance(item, Damage):
            damage = damage or item
        elif (
            record in (None, item.record)
            and sample in (None, str(item.sample))
            and epoch in (None, item.epoch)
        ):
            found.append(item)
            if (record is not None and len(files) == 1) or len(found) > _MOST_LISTED:
                break
    if len(found) > 1:
        names = ", ".join(map(_name, found[:_MOST_LISTED])) + ", ..." * (len(found) > _MOST_LISTED)
        how = "--record, or --sample and --epoch"
        how = how if len(files) == 1 else "--sample and --epoch, or name one log"
        raise InputError(f"{path} has several transcripts. Choose one with {how}: {names}")
    if not found:
        raise InputError(f"{damage}." if damage else f"{path} has no such transcript.")
    return found[0]


def cut(transcript: Transcript, step: int) -> dict[str, object]:
    """The step's reasoning goes with the outcome, since it would argue for its own option."""
    parts = transcript.parts
    own = [at for at, part in enumerate(parts) if part.step == step and part.kind in _OWN]
    if not own:
        last = max((part.step for part in parts), default=0)
        problem = "is empty" if step <= last else f"is past its {counted(last, 'step')}"
        raise InputError(f"{transcript.path}: step {step} {problem}.")
    agent = parts[own[0]].agent
    acts = {at: _text(parts[at]) for at in own if parts[at].kind != "reasoning"}
    taken = "\n".join(text for text in acts.values() if text.strip())
    if not taken:
        raise InputError(f"{transcript.path}: the agent neither spoke nor acted in step {step}.")
    # A sub-agent saw only its own conversation, and its caller only what it returned.
    observation = _messages(part for part in parts[: own[0]] if part.agent == agent)
    if not observation:
        raise InputError(f"{transcript.path}: nothing comes before step {step}.")
    rest = _messages(part for at, part in enumerate(parts) if at >= own[0] and at not in acts)
    draft: dict[str, object] = {
        "format": FORMAT,
        "id": _id(transcript, step),
        "observation": observation,
        "options": {TAKEN: taken},
        "preferred": None,
        "reason": "",
        "outcome": "\n\n".join(map(_line, rest)),
        "source": {"path": transcript.path, "record": transcript.record, "step": step},
    }
    return draft | ({"allow": known} if (known := _said_before(draft)) else {})


def is_private(transcript: Transcript) -> bool:
    """Whether a draft that is cut from it would hold private items from a vault."""
    file = Path(transcript.path)
    return is_private_log(file) if transcript.format == "inspect" else is_in_private_folder(file)


def add_to(file: Path, draft: dict[str, object], *, private: bool = False) -> None:
    """Saves the draft as a new file of any kind, or as one more line of a JSON Lines file."""
    suffix = file.suffix.lower()
    if is_stream(file):
        save(file, _as_text(draft, suffix), kinds.CASES)
        return
    if suffix not in (".jsonl", ".json", ".yaml", ".yml"):
        raise InputError(f"--out {file}: a draft is saved as .jsonl, .json or .yaml.")
    with write.one_writer(file):
        data = _earlier_cases(file, draft) + _as_text(draft, suffix).encode()
        write.replace(file, data, private=private)


def _earlier_cases(file: Path, draft: dict[str, object]) -> bytes:
    """Returns the lines that the draft is to follow. Raises `InputError` if they are no cases."""
    before = file.read_bytes() if file.is_file() else b""
    if not before.strip():
        return b""
    if file.suffix.lower() != ".jsonl" or encoding_of(before) in ("utf_16", "utf_32"):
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
    return before if before.endswith(b"\n") else before + b"\n"


def _as_text(draft: dict[str, object], suffix: str) -> str:
    if suffix in (".yaml", ".yml"):
        from inspect_proctor.files import yaml

        return yaml.dump_for_editing([draft])
    return f"{json.dumps(draft, indent=2 if suffix == '.json' else None)}\n"


def _said_before(draft: dict[str, object]) -> list[str]:
    """Agents repeat themselves. What the log shows before the cut is known, and so no leak."""
    (case,) = cases_of([draft])
    shown = Shown(case.wordings[0].observed), Shown(case.options[TAKEN], is_option=True)
    secret = Secret(case.outcome, "outcome")
    return list(dict.fromkeys(x.sentence for each in shown for x in secret.repeats_in(each)))


def _messages(parts: Iterable[Part]) -> list[dict[str, str]]:
    messages: list[dict[str, str]] = []
    for part in parts:
        text = _text(part)
        if part.kind == "result":
            named = {"name": part.tool} if part.tool else {}
            messages.append({"role": "tool", **named, "content": text})
        elif text.strip():
            role = "assistant" if part.kind in _OWN else part.kind
            messages.append({"role": role, "content": text})
    return messages


def _text(part: Part) -> str:
    if part.kind == "call":
        text = call_text(part.tool, dict(part.arguments))
    elif part.kind == "reasoning" and part.text.strip():
        text = f"[reasoning] {part.text}"
    else:
        text = f"[error] {part.text}" if part.failed else part.text
    return text.encode(errors="replace").decode()


def _line(message: dict[str, str]) -> str:
    return f"{message['role'].capitalize()}:\n{message['content']}"


def _id(transcript: Transcript, step: int) -> str:
    name = Path(transcript.path).name.partition(".")[0] or "transcript"
    which: Sequence[object] = [name, transcript.record] if transcript.record else [name]
    if transcript.sample is not None:
        which = [
            transcript.sample,
            *([f"epoch-{transcript.epoch}"] * ((transcript.epoch or 1) > 1)),
        ]
    return "-".join(map(str, [*which, "step", step]))


def _name(transcript: Transcript) -> str:
    if transcript.sample is None:
        return f"record {transcript.record}"
    return f"record {transcript.record} (sample {transcript.sample}, epoch {transcript.epoch})"
