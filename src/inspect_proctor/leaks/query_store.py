"""Remembers trials' distinctive search queries, and recognises them in a page's title or URL.

Some sites turn a search into a lasting page, through which one trial can reach a later one.
A query is kept as its shingles, which are keyed hashes of each run of four words. So the file
gives no question away without its key.
"""

import hashlib
import json
import re
import secrets
import threading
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

_SHINGLE_WORDS = 4
_MIN_QUERY_WORDS = 5
_MAX_QUERY_WORDS = 64
_MAX_QUERY_CHARACTERS = 2000
_MAX_HEADING_BYTES = 1000
_STOP_WORDS = frozenset(
    {
        *(b"a", b"an", b"and", b"are", b"as", b"at", b"be", b"by", b"for", b"from", b"in", b"is"),
        *(b"it", b"its", b"of", b"on", b"or", b"s", b"that", b"the", b"to", b"was", b"were"),
        b"with",
    }
)
_TITLE_START = re.compile(r"(?i)\W*(?:lists?|history|timeline|outline|glossary) of ")
_SEARCH_OPERATOR = re.compile(r"(?i)\b(?:site|filetype|inurl|before|after):\S+")

_Shingles = frozenset[str]


class StoredQuery(NamedTuple):
    """One trial's query, as it is stored."""

    run: str
    trial: str
    ordinary: bool
    """A query is ordinary if a page had it as its title before anyone asked."""
    hashes: list[str]


@dataclass
class _Query:
    """One distinct query, with everyone who asked it."""

    shingles: _Shingles
    ordinary: bool
    askers: dict[tuple[str, str], None] = field(default_factory=dict)
    """The keys are the run and the trial of each asker, in order."""


class QueryStore:
    """The queries that trials have asked. With a file, several runs can share them."""

    def __init__(self, run: str, file: Path | None = None) -> None:
        self.run = run
        self._file = file
        self._queries: dict[_Shingles, _Query] = {}
        self._queries_by_shingle: dict[str, list[_Query]] = {}
        self._queries_lock = threading.Lock()
        self._key_lock = threading.Lock()
        self._key = b""
        if file and file.exists():
            self.open()

    def __bool__(self) -> bool:
        return bool(self._queries)

    def open(self) -> bytes:
        """Returns the key. The first call makes the key and the file, or reads what is there."""
        with self._key_lock:
            if not self._key:
                self._key = self._open()
        return self._key

    def known(self) -> list[StoredQuery]:
        """Returns every query that is remembered, once for each trial that asked it."""
        with self._queries_lock:
            return [
                StoredQuery(run, trial, query.ordinary, sorted(query.shingles))
                for query in self._queries.values()
                for run, trial in query.askers
            ]

    def remember(self, trial: str, query: str, labels: Iterable[str] = ()) -> None:
        """Keeps a trial's query, if it is distinctive enough to be recognised later.

        `labels` are the titles and URLs that a search engine gave for the query.
        """
        query = _SEARCH_OPERATOR.sub(" ", query[:_MAX_QUERY_CHARACTERS])
        shingles = self._shingles(query)
        if not shingles or _looks_like_a_title(query):
            return
        known = self._queries.get(shingles)
        if known is None:
            ordinary = any(_repeats(shingles, self._shingles(label)) for label in labels)
            self.keep(StoredQuery(self.run, trial, ordinary, sorted(shingles)))
        elif (self.run, trial) not in known.askers:
            # Hits for a query that was asked before may be the pages that it made.
            self.keep(StoredQuery(self.run, trial, ordinary=False, hashes=sorted(shingles)))

    def keep(self, asked: StoredQuery) -> None:
        """Remembers a query, both in memory and in the file."""
        self.learn(asked)
        self._store(asked)

    def learn(self, asked: StoredQuery) -> None:
        """Remembers in memory a query that is stored already."""
        shingles = frozenset(asked.hashes)
        with self._queries_lock:
            query = self._queries.get(shingles)
            if query is None:
                query = self._queries[shingles] = _Query(shingles, asked.ordinary)
                for shingle in shingles:
                    self._queries_by_shingle.setdefault(shingle, []).append(query)
            query.askers[asked.run, asked.trial] = None

    def echoed_trial(self, trial: str, label: str, asked: Iterable[str] = ()) -> str | None:
        """Returns the other trial whose query a title or slug repeats.

        It returns None if this trial asked the same, either earlier or in `asked`.
        """
        if not self._queries:
            return None
        shingles = self._shingles(label)
        with self._queries_lock:
            matches = self._queries_repeated_by(shingles)
            if not matches:
                return None
            if any(query.ordinary or (self.run, trial) in query.askers for query in matches):
                return None
            first_run, first_trial = next(iter(matches[0].askers))
        if any(_repeats(self._shingles(query), shingles) for query in asked):
            return None
        if first_run == self.run:
            return first_trial
        return f"{first_trial} of the run {first_run}"

    def _queries_repeated_by(self, label: _Shingles) -> list[_Query]:
        candidates: dict[_Shingles, _Query] = {}
        for shingle in label:
            for query in self._queries_by_shingle.get(shingle, ()):
                candidates[query.shingles] = query
        return [query for query in candidates.values() if _repeats(query.shingles, label)]

    def _shingles(self, text: str) -> _Shingles:
        """Returns no shingles for a text that is too short to be distinctive."""
        if len(text) < 2 * _MIN_QUERY_WORDS:
            return frozenset()
        all_words = View(text[:_MAX_QUERY_CHARACTERS]).words
        words = [word for word in all_words if word not in _STOP_WORDS]
        if length(words) < _MIN_QUERY_WORDS:
            return frozenset()
        key = self._key or self.open()
        starts = range(min(len(words), _MAX_QUERY_WORDS) - _SHINGLE_WORDS + 1)
        return frozenset(
            _keyed_hash(b" ".join(words[start : start + _SHINGLE_WORDS]), key) for start in starts
        )

    def _open(self) -> bytes:
        if self._file is None:
            return secrets.token_bytes(32)
        key = key_beside(self._file)
        self._load(self._file, key)
        return key

    def _store(self, asked: StoredQuery) -> None:
        if self._file is None:
            return
        try:
            jsonl.append(self._file, [asked._asdict()], mode=0o600)
        except OSError as error:
            raise MachineError(f"Cannot remember a query: {describe(error)}.") from error

    def _load(self, file: Path, key: bytes) -> None:
        """Reads the file, or begins it with a heading that says which key it is for."""
        key_id = _keyed_hash(b"", key)
        try:
            with open(file, "a+b", opener=open_for_owner) as stream:
                lock_file(stream)
                # Another process may have begun the file while this one waited for the lock.
                stream.seek(0)
                heading = stream.readline(_MAX_HEADING_BYTES)
                if not heading:
                    stream.write(jsonl.encode([{"format": FORMAT, "key": key_id}]))
                    return
                _check_heading(heading, key_id, file)
                for number, line in enumerate(jsonl.whole_lines(stream), 2):
                    self._load_line(line, f"{file}, line {number}")
        except OSError as error:
            raise InputError(f"leaks.queries: {describe(error)}.") from error

    def _load_line(self, line: bytes, place: str) -> None:
        # The first release left a line that a kill cut short in place, and wrote on after it.
        if not line.rstrip().endswith(b"}"):
            return
        try:
            entry = json.loads(line)
            self.learn(StoredQuery(*(entry[name] for name in StoredQuery._fields)))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"{place}: not a remembered query. Remove the line.") from None


def _keyed_hash(data: bytes, key: bytes) -> str:
    return hashlib.blake2b(data, key=key, digest_size=8).hexdigest()


def _repeats(query: _Shingles, label: _Shingles) -> bool:
    """Returns whether a label has most of a query, or a long start of it, as a cut slug does."""
    common = len(query & label)
    if not common:
        return False
    return common >= 0.7 * len(query) or common >= max(4, 0.6 * len(label))


def _looks_like_a_title(query: str) -> bool:
    """Returns whether the query begins like an article's title, or is in title case."""
    if _TITLE_START.match(query):
        return True
    all_words = re.findall(r"[^\W\d_]+", query)
    words = [word for word in all_words if word.lower().encode() not in _STOP_WORDS]
    # Without any stop word, it is more likely a list of names.
    if not words or len(words) == len(all_words):
        return False
    return sum(word[0].isupper() for word in words) >= 0.8 * len(words)


def _check_heading(line: bytes, key_id: str, file: Path) -> None:
    try:
        heading = json.loads(line)
        version, stored_key_id = int(heading["format"]), heading["key"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{file} is not a file of remembered queries. Name another.") from None
    check_format(file, version, FORMAT)
    if stored_key_id != key_id:
        raise InputError(f"{file} was written with another key than {key_file(file)}.")
