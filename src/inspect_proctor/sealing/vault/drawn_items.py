"""Remembers what this process has drawn from vaults, and finds those items in a task.

A task's function may rebuild the samples and drop their labels, and Inspect keeps no link from a
task to the calls that made it. So each draw is kept here, with the functions that were running.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage
from inspect_ai.util import registry_info

from inspect_proctor import inspect_compat
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import (
    LABEL_KEY,
    RECIPE_KEY,
    VaultLabel,
    VaultOrigin,
    label_of,
)
from inspect_proctor.vault.items.draw import origin_in
from inspect_proctor.vault.items.recognize import Content, DrawnItem, DrawnSet, Recognizer
from inspect_proctor.vault.storage.contents import as_list
from inspect_proctor.vault.storage.vault_file import Vault


@dataclass(frozen=True)
class _Function:
    """Names a function that was running during a draw, and so may be a task's."""

    name: str
    file: Path


opened_vaults: dict[str, Vault] = {}
"""Holds each vault that has been drawn from, by its id."""
_draws: dict[tuple[VaultLabel, ...], DrawnSet] = {}
_drawn_by: dict[DrawnSet, set[_Function]] = {}


def remember(vault: Vault, items: list[DrawnItem]) -> None:
    """Keeps one draw, with the functions that are making it."""
    opened_vaults[vault.contents.head.id] = vault
    labels = tuple(item.label for item in items)
    functions = set(_calling_functions())
    # A run makes its task more than once, and the newest draw replaces its like.
    earlier = _draws.pop(labels, None)
    if earlier:
        functions |= _drawn_by.pop(earlier)
    _draws[labels] = DrawnSet(items)
    _drawn_by[_draws[labels]] = functions


def item_of(sample: Sample, label: VaultLabel) -> DrawnItem:
    """Returns what is remembered of an item. `sample` is as the vault gave it."""
    content = Content(str(sample.id), _question(sample.input), _target(sample), _choices(sample))
    recipe = (sample.metadata or {}).get(RECIPE_KEY)
    return DrawnItem(content, label, recipe, hash(content_of(sample).text))


def content_of(sample: Sample) -> Content:
    """Returns every text of a task's sample, since a solver may show any of them."""
    metadata = dict(sample.metadata or {})
    metadata.pop(LABEL_KEY, None)
    metadata.pop(RECIPE_KEY, None)
    others = {"metadata": metadata, "files": sample.files, "setup": sample.setup}
    text = "\n".join([*input_texts(sample), *(text for _, text in strings(others))])
    label = label_of(sample.metadata)
    return Content(str(sample.id), text, _target(sample), _choices(sample), label)


def input_texts(sample: Sample) -> list[str]:
    if isinstance(sample.input, str):
        return [sample.input]
    return [message.text for message in sample.input]


def recognizer_for(task: Task, *copies: Task) -> Recognizer:
    """Returns the recognizer of a task that has all its samples.

    Its sealed `copies` may bear the name of the function that made it.
    """
    draws = list(reversed(_draws.values()))
    # A task that seals itself is not registered until its function returns.
    unfinished = set(_running_task_functions())
    own = []
    for draw in draws:
        functions = _drawn_by[draw]
        if unfinished & functions or any(_was_made_by(made, functions) for made in (task, *copies)):
            own.append(draw)
    samples = list(map(content_of, task.dataset)) if draws else []
    return Recognizer(samples, draws, own)


def origin_of_task(task: Task) -> VaultOrigin | None:
    """Returns what a run records of the vaults of a task that was made inside `pinned`."""
    recognizer = recognizer_for(task)
    labels = _labels_of_samples(task)
    origin = origin_in([*labels, *recognizer.exposed_by(recognizer.matches)])
    # Its solver may hold items that are in no sample.
    if origin and any(label.split != "public" for label in _labels_in(recognizer.own)):
        origin.private = True
    return origin


def holds_private_items(task: Task) -> bool:
    origin = origin_of_task(task)
    return bool(origin and origin.private)


def canary_stems(task: Task) -> list[str]:
    """Returns how the canaries of the task's vaults begin."""
    labels = _labels_of_samples(task)
    labels += _labels_in(recognizer_for(task).own)
    stems = {label.stem for label in labels}
    for vault_id in opened_vaults.keys() & {label.id for label in labels}:
        stems.update(stems_of(vault_id))
    return sorted(stems)


def stems_of(vault_id: str) -> tuple[str, str]:
    head = opened_vaults[vault_id].contents.head
    return head.public_stem, head.private_stem


def _labels_of_samples(task: Task) -> list[VaultLabel]:
    labels = (label_of(sample.metadata) for sample in task.dataset)
    return [label for label in labels if label]


def _labels_in(draws: Iterable[DrawnSet]) -> list[VaultLabel]:
    return [item.label for draw in draws for item in draw.items]


def _calling_functions() -> Iterator[_Function]:
    yield from _running_task_functions()
    # A task's function that is nested in another has only its own name to be known by.
    for frame in _users_frames():
        yield _Function(frame.f_code.co_name, Path(frame.f_code.co_filename).absolute())


def _running_task_functions() -> Iterator[_Function]:
    for frame in _users_frames():
        name = _registered_name(frame.f_globals.get(frame.f_code.co_name))
        if name:
            yield _Function(name, Path(frame.f_code.co_filename).absolute())


def _users_frames() -> Iterator[FrameType]:
    for frame in inspect_compat.callers():
        if not frame.f_globals.get("__name__", "").startswith(("inspect_ai.", "inspect_proctor.")):
            yield frame


def _was_made_by(task: Task, functions: set[_Function]) -> bool:
    registered = _registered_name(task)
    if registered is None:
        return False
    # `proctor run` registers its copy anew, and keeps the task's name.
    names = registered, task.name.rpartition("/")[2]
    file = inspect_compat.task_file_of(task)
    named = [function for function in functions if function.name in names]
    if file is None:
        return bool(named)
    return any(Path(file).resolve() == function.file.resolve() for function in named)


def _registered_name(value: object) -> str | None:
    with suppress(ValueError):
        return registry_info(value).name.rpartition("/")[2]
    return None


def _question(given: str | Sequence[ChatMessage]) -> str:
    """Returns the last that the user says, since items may share all that comes before it."""
    if isinstance(given, str):
        return given
    return next((message.text for message in reversed(given) if message.role == "user"), "")


def _target(sample: Sample) -> tuple[str, ...]:
    return tuple(target.strip().casefold() for target in as_list(sample.target))


def _choices(sample: Sample) -> frozenset[str]:
    return frozenset(sample.choices or ())
