"""Looks through a repository for what a vault keeps secret. No result quotes any of it.

Each distinct content is searched once, since most files are also in the history. Git is asked
where a content lies only if something was found in it.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.text import encodings, extract
from inspect_proctor.text.cpu_limit import UnreadableError
from inspect_proctor.vault.check.find_keys import MAX_TRIES, CiphertextFinder, OpenedCiphertext
from inspect_proctor.vault.check.find_secrets import VAULT_KEY, Check, Secret, SecretFinder
from inspect_proctor.vault.check.private_texts import PrivateTexts
from inspect_proctor.vault.check.repository import MAX_BYTES, Location, Repository, Where
from inspect_proctor.vault.storage.vault_file import Vault

# What git ignores is still searched for keys, but only in small files and folders.
_MAX_IGNORED_FILE_BYTES = 2**16
_MAX_IGNORED_FOLDER_FILES = 50
_MAX_ITEMS_LISTED = 5


@dataclass(frozen=True)
class Leak:
    """Says what was found in one place. Its fields are the command's JSON."""

    check: Check
    status: Literal["fail", "warn"]
    where: Where
    path: str
    commit: str | None
    items: list[int]
    """Items are named by their numbers, which can be shown in a public log."""
    evidence: str


@dataclass
class CheckResult:
    """Holds the leaks that a check found, and counts what it read."""

    checks: list[Leak] = field(default_factory=list)
    files: int = 0
    commits: int = 0
    ignored: int = 0
    """This many files and folders are ignored by git, and were not searched for items."""
    allowed: int = 0
    large: int = 0
    """This many texts were too long to be read backwards and in ROT13 as well."""

    @property
    def passed(self) -> bool:
        return all(leak.status != "fail" for leak in self.checks)


def check(
    vault: Vault, top: Path, *, everything: bool = False, allow: Sequence[str] = ()
) -> CheckResult:
    """Searches the folder `top` and its git history.

    With `everything`, it also reads what git ignores. `allow` are patterns of paths to pass over.
    """
    if not top.is_dir():
        raise InputError(f"There is no folder {top}.")
    search = _Search(vault, top, everything)
    search.read_repository(Repository(top))
    result = search.result
    leaks = _distinct_in_order([*result.checks, *search.leaks(), *_key_in_folder(vault, top)])
    result.checks = [leak for leak in leaks if not _is_allowed(leak.path, allow)]
    result.allowed = len(leaks) - len(result.checks)
    return result


@dataclass
class _Hit:
    """Says how one kind of secret stands in one content."""

    encoding: str = ""
    """It was first found in this encoding, such as base64. This is empty for plain text."""
    items: set[int] = field(default_factory=set)


_Hits = dict[tuple[Check, str], _Hit]
"""Holds the hits in one content, by the secret's check and description."""


class _ReadObject(NamedTuple):
    digest: bytes
    kind: str


class _Search:
    """Reads files and git objects, and then lists the leaks in them."""

    def __init__(self, vault: Vault, top: Path, everything: bool) -> None:
        self.result = CheckResult()
        private = PrivateTexts(vault, [Path.cwd(), top, vault.folder.absolute().parent])
        self._secrets = SecretFinder(vault, private)
        self._ciphertexts: CiphertextFinder[bytes] = CiphertextFinder()
        self._top = top
        self._everything = everything
        # A content is known by its digest in all of these.
        self._hits: dict[bytes, _Hits] = {}
        self._locations: dict[bytes, list[Location]] = defaultdict(list)
        self._objects: dict[Repository, dict[str, _ReadObject]] = {}
        if private.items_without_files:
            numbers = private.items_without_files
            evidence = _evidence("the files of", _Hit(items=set(numbers)))
            evidence += ", which the vault only names. Run the task once, or repeat `vault add`"
            path = self._relative_name(vault.file)
            self.result.checks.append(Leak("unread", "fail", "tree", path, None, numbers, evidence))

    def read_repository(self, repository: Repository) -> None:
        for path, is_ignored in repository.files():
            if is_ignored and not self._everything:
                self._read_ignored(path)
            else:
                for file in repository.files_under(path):
                    self._read_file(file, "tree")
        self._objects[repository] = {
            id: _ReadObject(self._search(data, is_file=kind == "blob"), kind)
            for id, kind, data in repository.objects()
        }
        self.result.commits += len(repository.commits)
        if repository.is_shallow:
            path_name = self._relative_name(repository.folder)
            evidence = "only part of its history, as a shallow clone. Run `git fetch --unshallow`"
            leak = Leak("unread", "fail", "history", path_name, None, [], evidence)
            self.result.checks.append(leak)
        for inner in repository.nested:
            self.read_repository(Repository(inner))

    def leaks(self) -> Iterator[Leak]:
        """Yields the leaks, once everything has been read."""
        opened = list(self._ciphertexts.opened())
        for scheme in self._ciphertexts.unfinished:
            evidence = f"some {scheme} ciphertext, which needs over {MAX_TRIES:,} tries of a key"
            yield Leak("unread", "fail", "tree", f"({scheme} ciphertext)", None, [], evidence)
        with_hits = {digest for digest, hits in self._hits.items() if hits}
        with_ciphertext = {found.ciphertext_place for found in opened}
        with_key = {found.key_place for found in opened}
        self._locate_in_history(with_hits | with_ciphertext | with_key)
        for digest in with_hits:
            yield from self._leaks_of_secrets(digest)
        for found in opened:
            yield from self._leaks_of_ciphertext(found)

    def _leaks_of_secrets(self, digest: bytes) -> Iterator[Leak]:
        for location in self._locations[digest]:
            for (check, description), hit in self._hits[digest].items():
                if location.where != "ignored" or check == "key":
                    evidence = _evidence(description, hit)
                    yield self._leak(check, location, sorted(hit.items), evidence)

    def _leaks_of_ciphertext(self, found: OpenedCiphertext[bytes]) -> Iterator[Leak]:
        key_locations = self._locations[found.key_place]
        key = next((place for place in key_locations if place.where != "unreferenced"), None)
        if key is None:
            return
        evidence = f"{found.scheme} ciphertext, whose key is in {self._without_secrets(key.path)}"
        if key.commit:
            evidence += f" at {key.commit[:10]}"
        for location in self._locations[found.ciphertext_place]:
            if location.where != "ignored":
                yield self._leak("key-beside-ciphertext", location, [], evidence)

    def _read_ignored(self, path: Path) -> None:
        self.result.ignored += 1
        files = [path]
        if not path.is_symlink():
            inside = list(islice(path.rglob("*"), _MAX_IGNORED_FOLDER_FILES + 1))
            if len(inside) <= _MAX_IGNORED_FOLDER_FILES:
                files += inside
        for file in files:
            if os.path.isfile(file) and file.stat().st_size <= _MAX_IGNORED_FILE_BYTES:
                self._read_file(file, "ignored")

    def _read_file(self, file: Path, where: Where) -> None:
        if where == "tree":
            self.result.files += 1
        location = Location(where, self._relative_name(file))
        try:
            if not (file.is_symlink() or file.is_file() or file.is_dir()):
                return  # It is a pipe or a socket, which cannot be published.
            data = _published_bytes(file)
        except OSError as error:
            if where == "tree":
                self.result.checks.append(self._leak("unread", location, [], str(error.strerror)))
            return
        self._locations[self._search(data)].append(location)
        if where == "tree":
            name = os.fsencode(file.name)
            self._locations[self._search(name, is_file=False, is_name=True)].append(location)

    def _search(self, data: bytes | None, *, is_file: bool = True, is_name: bool = False) -> bytes:
        """Searches a content unless that was done before, and returns its digest.

        `data` is None for one that is too large to read.
        """
        digest = b"" if data is None else hashlib.sha256(data).digest()
        if not is_file:  # A short file of an item may hold just what another file is called.
            digest += b"-"
        if digest in self._hits:
            return digest
        hits = self._hits[digest] = {}
        if data is None:
            hits["unread", "over the limit of 256MiB"] = _Hit()
            return digest
        self._ciphertexts.add_file(data, digest)
        if is_file:
            _add_hits(hits, "", self._secrets.as_whole_file(data))
        if data.startswith(b"age-encryption.org/v1\n-> ") and extract.is_binary(data[-4096:]):
            return digest
        try:
            for encoding, text in encodings.readings(data, MAX_BYTES, thorough=not is_name):
                if encoding not in ("ROT13", "reverse") and not is_name:
                    self._ciphertexts.add_text(text, digest)
                if not encoding and len(text) > encodings.MAX_REVERSED:
                    self.result.large += 1
                if not encoding and is_file:  # It may be a member of an archive.
                    _add_hits(hits, "", self._secrets.as_whole_file(text.encode(errors="replace")))
                _add_hits(hits, encoding, self._secrets.in_text(text))
        except UnreadableError as error:
            hits["unread", str(error)] = _Hit()
        return digest

    def _locate_in_history(self, digests: set[bytes]) -> None:
        """Adds the places in git's history and index where these contents lie."""
        for repository, objects in self._objects.items():
            ids = {id for id, read in objects.items() if read.digest in digests}
            locations = repository.locations_of(ids)
            folder = os.path.relpath(repository.folder, self._top)
            for id in sorted(ids):
                digest, kind = objects[id]
                where: Where = "history" if kind == "tag" else "unreferenced"
                for location in locations.get(id, [Location(where, f"({kind} {id[:10]})")]):
                    path = os.path.normpath(os.path.join(folder, location.path))
                    self._add_location(digest, location._replace(path=path))

    def _add_location(self, digest: bytes, location: Location) -> None:
        """Adds a location in git, unless it says no more than one that is known."""
        known = self._locations[digest]
        if location.where == "unreferenced" and known:
            return
        if location.where == "history" or Location("tree", location.path) not in known:
            known.append(location)

    def _leak(self, check: Check, location: Location, items: list[int], evidence: str) -> Leak:
        # What was staged and then taken back stays in .git for a while, and no push sends it.
        status: Literal["fail", "warn"] = "warn" if location.where == "unreferenced" else "fail"
        path = self._without_secrets(location.path)
        return Leak(check, status, location.where, path, location.commit, items, evidence)

    def _without_secrets(self, path: str) -> str:
        """Returns the path with each name hidden that is itself a secret."""
        names = path.split("/")
        for index, name in enumerate(names):
            if any(self._secrets.in_text(name)):
                names[index] = "(a secret)"
        return "/".join(names)

    def _relative_name(self, path: Path) -> str:
        return os.path.relpath(path, self._top).encode(errors="replace").decode()


def _published_bytes(file: Path) -> bytes | None:
    """Returns what git would store for a file or a link, or None if it is too large to read."""
    if file.is_symlink():
        return os.fsencode(os.readlink(file))
    if file.stat().st_size > MAX_BYTES:
        return None
    return file.read_bytes()


def _add_hits(hits: _Hits, encoding: str, secrets: Iterable[Secret]) -> None:
    for secret in secrets:
        hits.setdefault((secret.check, secret.description), _Hit(encoding)).items |= secret.items


def _key_in_folder(vault: Vault, top: Path) -> Iterator[Leak]:
    """Yields a leak if the key that opened the vault lies in the folder, even if git ignores it."""
    file = vault.key.file
    if file and file.resolve().is_relative_to(top.resolve()):
        path = os.path.relpath(file.resolve(), top.resolve())
        yield Leak("key", "fail", "tree", path, None, [], VAULT_KEY.description)


def _distinct_in_order(leaks: Iterable[Leak]) -> list[Leak]:
    by_key = {
        (leak.status, leak.path, leak.where, leak.commit or "", leak.check, leak.evidence): leak
        for leak in leaks
    }
    return [by_key[key] for key in sorted(by_key)]


def _is_allowed(path: str, patterns: Sequence[str]) -> bool:
    return any(
        fnmatchcase(path, pattern) or path.startswith(f"{pattern.rstrip('/')}/")
        for pattern in patterns
    )


def _evidence(description: str, hit: _Hit) -> str:
    """Returns words such as "the text of private items #3, #7, in base64"."""
    evidence = description
    numbers = sorted(hit.items)
    if numbers:
        noun = "item" if len(numbers) == 1 else "items"
        listed = ", ".join(f"#{number}" for number in numbers[:_MAX_ITEMS_LISTED])
        evidence += f" private {noun} {listed}"
    if len(numbers) > _MAX_ITEMS_LISTED:
        evidence += f" and {len(numbers) - _MAX_ITEMS_LISTED:,} more"
    if hit.encoding:
        evidence += f", in {hit.encoding}"
    return evidence
