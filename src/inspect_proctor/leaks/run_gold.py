"""Reads the gold that all of a run's trials share, once for the run.

That is the policy's canaries, names and `leaks.files`. It also finds the text that many samples
have in common, such as instructions, which the censor must not take for one sample's gold.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from inspect_proctor.errors import InputError, describe
from inspect_proctor.leaks.canaries_and_names import Marks
from inspect_proctor.leaks.gold import Gold, Source
from inspect_proctor.policy.schema import LeakRules
from inspect_proctor.text import extract, ngrams
from inspect_proctor.text.cpu_limit import TooLargeError, UnreadableError
from inspect_proctor.text.ngrams import Grams
from inspect_proctor.text.normalize import View

MAX_GOLD_BYTES = 64 * 2**20
MAX_TASK_FILE_BYTES = 2**20
_ENOUGH_SAMPLES = 2000
"""Instructions and templates show in this many samples as well as in more."""


class RunGold:
    """Each trial's `Censor` takes this together with the gold of its own sample."""

    def __init__(
        self, rules: LeakRules, questions: Sequence[str] = (), golds: Sequence[str] = ()
    ) -> None:
        """`questions` and `golds` are those of the task's samples."""
        self.rules = rules
        self.marks = Marks(rules.canaries, rules.names)
        self.files = Gold(gold_files(rules.files))
        self._questions, self._golds = questions, golds

    @cached_property
    def shared_questions(self) -> Grams:
        """Returns the n-grams that many samples' questions have in common."""
        return _shared(self._questions)

    @cached_property
    def shared_gold(self) -> Grams:
        """Returns the n-grams that many samples' gold has in common."""
        return _shared(self._golds)


def files_in(path: Path) -> Iterator[Path]:
    """Yields the file, or the files under the folder apart from git's and Python's own."""
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        for name in sorted(names):
            file = Path(folder, name)
            if file.is_file():
                yield file


def task_file_texts(path: Path, hidden: Sequence[Path] = ()) -> Iterator[str]:
    """Yields the text of the files that a task gives its agent, apart from very large ones."""
    for file in files_in(path):
        if any(map(file.is_relative_to, hidden)):
            continue
        try:
            if file.stat().st_size > MAX_TASK_FILE_BYTES:
                continue
            data = file.read_bytes()
        except OSError:
            continue  # What the harness cannot read, the agent cannot either.
        if not extract.is_binary(data):
            yield data.decode(errors="replace")


def _shared(texts: Sequence[str]) -> Grams:
    step = len(texts) // _ENOUGH_SAMPLES + 1
    return ngrams.shared(ngrams.of(View(text)) for text in texts[::step])


def gold_files(paths: Sequence[Path]) -> Iterator[Source]:
    """Yields the texts of `leaks.files`. Raises `InputError` if any cannot be read."""
    bytes_left = MAX_GOLD_BYTES
    for path in paths:
        if not path.exists():
            raise InputError(f"leaks.files: there is no {path}.")
        for file in files_in(path):
            try:
                for text in _texts_of(file, bytes_left):
                    bytes_left -= len(text)
                    yield Source(f"leaks.files {file.relative_to(path.parent)}", text, file)
            except OSError as error:
                raise InputError(f"leaks.files: {describe(error)}.") from error
            except TooLargeError:
                raise InputError(
                    f"leaks.files: {file} takes the gold over the limit of 64MiB of text. "
                    "Keep it outside the workspace and mounts, and use leaks.metadata."
                ) from None
            except UnreadableError as error:
                raise InputError(f"leaks.files: cannot read {file}: {error}.") from None


def _texts_of(file: Path, limit: int) -> Iterator[str]:
    with file.open("rb") as stream:
        data = stream.read(8192)
        if extract.is_binary(data) and not extract.is_packed(data):
            return
        data += stream.read(max(limit, 0))
    if len(data) > limit:
        raise TooLargeError
    if extract.is_packed(data):
        # A single word is the name of an archive's member, which is no secret.
        yield from (text for text in extract.texts(data, limit) if len(text.split()) > 1)
    else:
        yield from extract.charset_readings(data, None)
