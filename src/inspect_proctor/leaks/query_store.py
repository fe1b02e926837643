"""Remembers trials' distinctive queries, and knows them again in a title or a URL.

Some sites turn a search into a lasting page, through which one trial can reach a later one.
"""

import hashlib
import json
import re
import secrets
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.files import jsonl
from inspect_proctor.files.locks import lock_file
from inspect_proctor.files.privacy import open_for_owner
from inspect_proctor.files.stored import check_format
from inspect_proctor.leaks.query_key import key_beside, key_file
from inspect_proctor.text.normalize import View, length

FORMAT = 1
_SHINGLE = 4
_LEAST_WORDS = 5
_MOST_WORDS = 64
_SMALL_WORDS = frozenset(
    b"a an and are as at be by for from in is it its of on or s that the to was were with".split()
)
_TITLE = re.compile(r"(?i)\W*(?:lists?|history|timeline|outline|glossary) of ")
_OPERATOR = re.compile(r"(?i)\b(?:site|filetype|inurl|before|after):\S+")


class Asked(NamedTuple):
    """One trial's query, as it is stored."""

    run: str
    trial: str
    ordinary: bool
    hashes: list[str]


@dataclass
class _Query:
    shingles: frozenset[str]
    askers: dict[tuple[str, str], None] = field(default_factory=dict)
    """The run and trial of each, in order."""
    ordinary: bool = False
    """A page had this title before anyone asked."""


class QueryStore:
    """Only keyed hashes are kept, so the file gives no question away without its key."""

    def __init__(self, run: str, file: Path | None = None) -> None:
        self.run = run
        self._file = file
        self._queries: dict[frozenset[str], _Query] = {}
        self._by_shingle: dict[str, list[_Query]] = {}
        self._lock, self._opening = threading.Lock(), threading.Lock()
        self._key = b""
        if file and file.exists():
            self.open()

    def open(self) -> bytes:
        """The key. It and the file are not made until there is something to keep."""
        with self._opening:
            self._key = self._key or self._open()
        return self._key

    def known(self) -> list[Asked]:
        with self._lock:
            return [
                Asked(run, trial, query.ordinary, sorted(query.shingles))
                for query in self._queries.values()
                for run, trial in query.askers
            ]

    def __bool__(self) -> bool:
        return bool(self._queries)

    def remember(self, trial: str, query: str, labels: Iterable[str] = ()) -> None:
        """`labels` are the titles and URLs that a search engine gave for the query."""
        query = _OPERATOR.sub(" ", query[:2000])
        shingles = self._shingles(query)
        if not shingles or _looks_like_a_title(query):
            return
        known = self._queries.get(shingles)
        # Hits for a query that was asked before may be the pages that it made.
        ordinary = not known and any(_repeats(shingles, self._shingles(x)) for x in labels)
        if not known or (self.run, trial) not in known.askers:
            self.keep(Asked(self.run, trial, ordinary, sorted(shingles)))

    def keep(self, asked: Asked) -> None:
        self.learn(asked)
        self._store(asked)

    def learn(self, asked: Asked) -> None:
        """Of a query that is stored already."""
        shingles = frozenset(asked.hashes)
        with self._lock:
            if shingles not in self._queries:
                self._queries[shingles] = _Query(shingles, ordinary=asked.ordinary)
                for each in shingles:
                    self._by_shingle.setdefault(each, []).append(self._queries[shingles])
            self._queries[shingles].askers[asked.run, asked.trial] = None

    def source(self, trial: str, label: str, asked: Iterable[str] = ()) -> str | None:
        """The other trial whose query a title or slug repeats, unless this one asked it too."""
        shingles = self._shingles(label) if self._queries else frozenset()
        with self._lock:
            near = Counter(q.shingles for s in shingles for q in self._by_shingle.get(s, ()))
            matches = [self._queries[each] for each in near if _repeats(each, shingles)]
            if not matches or any(q.ordinary or (self.run, trial) in q.askers for q in matches):
                return None
            run, first = next(iter(matches[0].askers))
        if any(_repeats(self._shingles(each), shingles) for each in asked):
            return None
        return first if run == self.run else f"{first} of the run {run}"

    def _shingles(self, text: str) -> frozenset[str]:
        if len(text) < 2 * _LEAST_WORDS:
            return frozenset()
        words = [word for word in View(text[:2000]).words if word not in _SMALL_WORDS]
        if length(words) < _LEAST_WORDS:
            return frozenset()
        key = self._key or self.open()
        return frozenset(
            hashlib.blake2b(
                b" ".join(words[at : at + _SHINGLE]), key=key, digest_size=8
            ).hexdigest()
            for at in range(min(len(words), _MOST_WORDS) - _SHINGLE + 1)
        )

    def _open(self) -> bytes:
        if self._file is None:
            return secrets.token_bytes(32)
        self._load(self._file, key := key_beside(self._file))
        return key

    def _store(self, asked: Asked) -> None:
        if self._file:
            try:
                jsonl.append(self._file, [asked._asdict()], mode=0o600)
            except OSError as error:
                raise MachineError(f"Cannot remember a query: {describe(error)}.") from error

    def _load(self, file: Path, key: bytes) -> None:
        mark = hashlib.blake2b(key=key, digest_size=8).hexdigest()
        try:
            with open(file, "a+b", opener=open_for_owner) as stream:
                lock_file(stream)
                if not stream.tell():
                    stream.write(jsonl.encode([{"format": FORMAT, "key": mark}]))
                    return
                stream.seek(0)
                _check_heading(stream.readline(1000), mark, file)
                for number, line in enumerate(stream, 2):
                    self._load_line(line, f"{file}, line {number}")
        except OSError as error:
            raise InputError(f"leaks.queries: {describe(error)}.") from error

    def _load_line(self, line: bytes, place: str) -> None:
        if not line.rstrip().endswith(b"}"):
            return
        try:
            entry = json.loads(line)
            self.learn(Asked(*(entry[name] for name in Asked._fields)))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"{place}: not a remembered query. Remove the line.") from None


def _repeats(query: frozenset[str], label: frozenset[str]) -> bool:
    """Most of the query, or a long start of it where a site cuts its slugs short."""
    common = len(query & label)
    return common > 0 and (common >= 0.7 * len(query) or common >= max(4, 0.6 * len(label)))


def _looks_like_a_title(query: str) -> bool:
    words = [
        each
        for each in re.findall(r"[^\W\d_]+", query)
        if each.lower().encode() not in _SMALL_WORDS
    ]
    capitals = sum(word[0].isupper() for word in words)
    has_small_words = len(words) < len(re.findall(r"[^\W\d_]+", query))
    return bool(_TITLE.match(query)) or (has_small_words and capitals >= 0.8 * len(words) > 0)


def _check_heading(line: bytes, mark: str, file: Path) -> None:
    try:
        heading = json.loads(line)
        version, theirs = int(heading["format"]), heading["key"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{file} is not a file of remembered queries. Name another.") from None
    check_format(file, version, FORMAT)
    if theirs != mark:
        raise InputError(f"{file} was written with another key than {key_file(file)}.")
