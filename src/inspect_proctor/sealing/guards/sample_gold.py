"""Reads questions, gold and handouts from a task's samples, for the censor."""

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
from inspect_proctor.leaks.run_gold import RunGold, handouts_in
from inspect_proctor.policy import Policy
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.vault.drawn_items import canary_stems


def material_of(task: Task, policy: Policy) -> RunGold:
    """Returns the gold of a whole task. Raises `InputError` if the policy names any not there."""
    samples = list(task.dataset)
    if samples and not task.sample_source:
        _require_metadata(task.name, samples, policy.leaks.metadata)
    golds = []
    for sample in samples:
        golds += _listed(sample.target)
        golds += [source.text for source in _metadata(sample.metadata, policy.leaks.metadata)]
    # A vault's canaries begin alike, so the censor knows them all by their stems.
    stems = canary_stems(task)
    rules = policy.leaks.model_copy(update={"canaries": (*policy.leaks.canaries, *stems)})
    return RunGold(rules, [_question(sample.input) for sample in samples], golds)


def paper_of(
    state: TaskState, task: Task, policy: Policy, more: Callable[[], Iterable[str]] = tuple
) -> SampleGold:
    """Returns one sample's question and gold, and the texts that its agent is given.

    `more` yields such texts besides the sample's files and the workspace.
    """
    id, given = state.sample_id, state.input
    told = [given] if isinstance(given, str) else [message.text for message in given]

    def handouts() -> Iterator[str]:
        yield from more()
        for sample in task.dataset:
            if sample.id == id:
                yield from _sample_files(sample)
        workspace = policy.sandbox.workspace
        if workspace:
            hidden = [
                workspace / x for x in private_files.privacy(policy, None).hidden_in(workspace)
            ]
            yield from handouts_in(workspace, hidden)

    return SampleGold(
        question=_question(given),
        prompt="\n".join([*told, *(choice.value for choice in state.choices)]),
        targets=list(state.target),
        metadata=_metadata(state.metadata, policy.leaks.metadata),
        handouts=handouts,
    )


def _require_metadata(task_name: str, samples: Sequence[Sample], keys: Sequence[str]) -> None:
    known = {key for sample in samples for key in sample.metadata or ()}
    for key in keys:
        if key not in known:
            advice = suggestion(key, known) if known else "Its samples have none."
            raise InputError(f'leaks.metadata: no sample of {task_name} has "{key}". {advice}')


def _question(given: str | Sequence[ChatMessage]) -> str:
    """Returns the last that the user says, since worked examples may come before it."""
    if isinstance(given, str):
        return given
    asked: list[str] = []
    for message in reversed(given):
        if message.role == "user":
            asked.insert(0, message.text)
        elif asked:
            break
    return "\n".join(asked)


def _listed(target: str | list[str]) -> list[str]:
    return [target] if isinstance(target, str) else target


def _metadata(metadata: Mapping[str, object] | None, keys: Sequence[str]) -> list[Source]:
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
            yield from handouts_in(Path(text))
        else:
            yield text
