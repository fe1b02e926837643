"""Reads the questions and gold of a task's samples, for the censor.

It also reads the files that a sample gives its agent, since their text is no leak.
"""

import base64
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage
from inspect_ai.solver import TaskState

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.leaks.censor import SampleGold
from inspect_proctor.leaks.gold import Source
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.run_gold import RunGold, task_file_texts
from inspect_proctor.policy.schema import LeakRules
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.vault.drawn_items import canary_stems


def gold_of_run(task: Task, rules: LeakRules) -> RunGold:
    """Returns the gold of a whole task. Raises `InputError` if the rules name any that it lacks."""
    samples = list(task.dataset)
    if samples and not task.sample_source:
        _require_metadata(task.name, samples, rules.metadata)
    golds = []
    for sample in samples:
        golds += _as_list(sample.target)
        golds += [source.text for source in _gold_in_metadata(sample.metadata, rules.metadata)]
    # A vault's canaries begin alike, so the censor knows them all by their stems.
    stems = canary_stems(task)
    rules = rules.model_copy(update={"canaries": (*rules.canaries, *stems)})
    return RunGold(rules, [_question(sample.input) for sample in samples], golds)


def gold_of_sample(
    state: TaskState,
    task: Task,
    *,
    metadata_keys: Sequence[str],
    workspace: Path | None,
    image_texts: Callable[[], Iterable[str]],
) -> SampleGold:
    """Returns one sample's question and gold, and the texts that its agent is given.

    Those are the sample's files, the workspace and `image_texts`. They are read only when needed.
    """
    sample_id = state.sample_id
    if isinstance(state.input, str):
        prompts = [state.input]
    else:
        prompts = [message.text for message in state.input]

    def task_files() -> Iterator[str]:
        yield from image_texts()
        for sample in task.dataset:
            if sample.id == sample_id:
                yield from _sample_files(sample)
        if workspace:
            hidden = private_files.hidden_paths().hidden_in(workspace)
            yield from task_file_texts(workspace, [workspace / path for path in hidden])

    return SampleGold(
        question=_question(state.input),
        prompt="\n".join([*prompts, *(choice.value for choice in state.choices)]),
        targets=list(state.target),
        metadata=_gold_in_metadata(state.metadata, metadata_keys),
        task_files=task_files,
    )


def _require_metadata(task_name: str, samples: Sequence[Sample], keys: Sequence[str]) -> None:
    known = {key for sample in samples for key in sample.metadata or ()}
    for key in keys:
        if key not in known:
            advice = suggestion(key, known) if known else "Its samples have none."
            raise InputError(f'leaks.metadata: no sample of {task_name} has "{key}". {advice}')


def _question(sample_input: str | Sequence[ChatMessage]) -> str:
    """Returns the last run of user messages, since worked examples may come before it."""
    if isinstance(sample_input, str):
        return sample_input
    asked: list[str] = []
    for message in reversed(sample_input):
        if message.role == "user":
            asked.insert(0, message.text)
        elif asked:
            break
    return "\n".join(asked)


def _as_list(target: str | list[str]) -> list[str]:
    return [target] if isinstance(target, str) else target


def _gold_in_metadata(metadata: Mapping[str, object] | None, keys: Sequence[str]) -> list[Source]:
    """Returns each text that a sample's metadata holds under these keys, at any depth."""
    named = {key: (metadata or {}).get(key) for key in keys}
    return [
        Source(f"the metadata {key}", text)
        for key, value in named.items()
        for _, text in strings({key: value})
    ]


def _sample_files(sample: Sample) -> Iterator[str]:
    """Yields the texts of a sample's files. Each is given as a path, a data URL or the text."""
    for text in filter(None, (*(sample.files or {}).values(), sample.setup)):
        if text.startswith("data:") and ";base64," in text[:200]:
            with suppress(ValueError):
                yield base64.b64decode(text.partition(",")[2]).decode(errors="replace")
        elif "\n" not in text and os.path.exists(text):
            yield from task_file_texts(Path(text))
        else:
            yield text
