"""Remembers what this process has drawn from vaults, and finds those items in a task."""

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
from inspect_proctor.vault.items import draw as drawing
from inspect_proctor.vault.items.recognize import Content, DrawnItem, DrawnSet, Recognizer
from inspect_proctor.vault.storage.vault_file import Vault


@dataclass(frozen=True)
class _Function:
    name: str
    file: Path


opened_vaults: dict[str, Vault] = {}
"""By their ids."""
_draws: dict[tuple[VaultLabel, ...], DrawnSet] = {}
_drawn_by: dict[DrawnSet, set[_Function]] = {}


def remember(vault: Vault, items: list[DrawnItem]) -> None:
    opened_vaults[vault.contents.head.id] = vault
    labels, functions = tuple(item.label for item in items), set(_calling_functions())
    # A run makes its task more than once, and the newest draw replaces its like.
    if earlier := _draws.pop(labels, None):
        functions |= _drawn_by.pop(earlier)
    _draws[labels] = DrawnSet(items)
    _drawn_by[_draws[labels]] = functions


def item_of(sample: Sample, label: VaultLabel) -> DrawnItem:
    """`sample` is as the vault gave it."""
    content = Content(str(sample.id), _question(sample.input), _target(sample), _choices(sample))
    recipe = (sample.metadata or {}).get(RECIPE_KEY)
    return DrawnItem(content, label, recipe, hash(content_of(sample).text))


def content_of(sample: Sample) -> Content:
    """Takes every text of a task's sample, since a solver may show any of them."""
    given = sample.input
    texts = [given] if isinstance(given, str) else [message.text for message in given]
    metadata = {
        k: v for k, v in (sample.metadata or {}).items() if k not in (LABEL_KEY, RECIPE_KEY)
    }
    others = {"metadata": metadata, "files": sample.files, "setup": sample.setup}
    text = "\n".join([*texts, *(text for _, text in strings(others))])
    label = label_of(sample.metadata)
    return Content(str(sample.id), text, _target(sample), _choices(sample), label)


def recognizer_for(task: Task, *copies: Task) -> Recognizer:
    """`task` has all its samples. Its sealed `copies` may bear the name of its function."""
    draws = list(reversed(_draws.values()))
    # A task that seals itself is not registered until its function returns.
    unfinished = set(_running_task_functions())
    own = [
        draw
        for draw in draws
        if unfinished & _drawn_by[draw]
        or any(_was_made_by(each, _drawn_by[draw]) for each in (task, *copies))
    ]
    samples = list(map(content_of, task.dataset)) if draws else []
    return Recognizer(samples, draws, own)


def origin_of_task(task: Task) -> VaultOrigin | None:
    """For a task that was made inside `pinned`."""
    recognizer = recognizer_for(task)
    labels = [label for sample in task.dataset if (label := label_of(sample.metadata))]
    origin = drawing.origin_in([*labels, *recognizer.exposed_by(recognizer.matches)])
    # Its solver may hold items that are in no sample.
    if origin and any(label.split != "public" for label in _labels_in(recognizer.own)):
        origin.private = True
    return origin


def holds_private_items(task: Task) -> bool:
    origin = origin_of_task(task)
    return bool(origin and origin.private)


def canary_stems(task: Task) -> list[str]:
    """Returns how the canaries of the task's vaults begin."""
    labels = [label for sample in task.dataset if (label := label_of(sample.metadata))]
    labels += _labels_in(recognizer_for(task).own)
    stems = {label.stem for label in labels}
    for vault in opened_vaults.keys() & {label.id for label in labels}:
        stems.update(stems_of(vault))
    return sorted(stems)


def stems_of(vault_id: str) -> tuple[str, str]:
    head = opened_vaults[vault_id].contents.head
    return head.public_stem, head.private_stem


def _labels_in(draws: Iterable[DrawnSet]) -> list[VaultLabel]:
    return [item.label for draw in draws for item in draw.items]


def _calling_functions() -> Iterator[_Function]:
    """A task's function that is nested in another has only its own name to be known by."""
    yield from _running_task_functions()
    for frame in _users_frames():
        yield _Function(frame.f_code.co_name, Path(frame.f_code.co_filename).absolute())


def _running_task_functions() -> Iterator[_Function]:
    for frame in _users_frames():
        if name := _registered_name(frame.f_globals.get(frame.f_code.co_name)):
            yield _Function(name, Path(frame.f_code.co_filename).absolute())


def _users_frames() -> Iterator[FrameType]:
    for frame in inspect_compat.callers():
        if not frame.f_globals.get("__name__", "").startswith(("inspect_ai.", "inspect_proctor.")):
            yield frame


def _was_made_by(task: Task, functions: set[_Function]) -> bool:
    if (registered := _registered_name(task)) is None:
        return False
    # `proctor run` registers its copy anew, and keeps the task's name.
    names = registered, task.name.rpartition("/")[2]
    file = inspect_compat.task_file_of(task)
    named = [function for function in functions if function.name in names]
    return any(file is None or Path(file).resolve() == each.file.resolve() for each in named)


def _registered_name(value: object) -> str | None:
    with suppress(ValueError):
        return registry_info(value).name.rpartition("/")[2]
    return None


def _question(given: str | Sequence[ChatMessage]) -> str:
    """The last that the user says, since items may share all that comes before it."""
    if isinstance(given, str):
        return given
    return next((message.text for message in reversed(given) if message.role == "user"), "")


def _target(sample: Sample) -> tuple[str, ...]:
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    return tuple(target.strip().casefold() for target in targets)


def _choices(sample: Sample) -> frozenset[str]:
    return frozenset(sample.choices or ())
