"""Looks through a repository for what a vault keeps secret. No result quotes any of it."""

import base64
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Literal

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.vault_labels import canaries_in
from inspect_proctor.text import encodings, extract
from inspect_proctor.text.normalize import View, views
from inspect_proctor.vault.check.find_items import Passages
from inspect_proctor.vault.check.find_keys import MAX_TRIES, Ciphers, identity
from inspect_proctor.vault.check.private_texts import GENERATOR, PrivateTexts
from inspect_proctor.vault.check.repository import MAX_BYTES, Repository, Spot, Where
from inspect_proctor.vault.generators import seeds
from inspect_proctor.vault.storage import keys
from inspect_proctor.vault.storage.usage_log import usage_of
from inspect_proctor.vault.storage.vault_file import Vault

Check = Literal["item", "generator", "canary", "key", "seed", "key-beside-ciphertext", "unread"]

_PIECE, _OVERLAP = 2**22, 2**16
_SMALL, _FEW = 2**16, 50
"""An ignored file of this size, alone or in a folder of so many, is still searched for keys."""


@dataclass(frozen=True)
class Leak:
    check: Check
    status: Literal["fail", "warn"]
    where: Where
    path: str
    commit: str | None
    items: list[int]
    """By their numbers, which can be shown in a public log."""
    evidence: str


@dataclass
class Checked:
    checks: list[Leak] = field(default_factory=list)
    files: int = 0
    commits: int = 0
    ignored: int = 0
    """Files and folders that git ignores, and that were not searched for items."""
    allowed: int = 0
    large: int = 0
    """Texts that were too long to be read backwards and in ROT13 as well."""

    @property
    def passed(self) -> bool:
        return all(each.status != "fail" for each in self.checks)


@dataclass
class _Hit:
    how: str
    items: set[int] = field(default_factory=set)


_Hits = dict[tuple[Check, str], _Hit]
"""By the check, and the words for what was found."""


class _Secrets:
    def __init__(self, vault: Vault, private: PrivateTexts) -> None:
        head, usage = vault.contents.head, usage_of(vault)
        self._private = private
        self._passages = Passages(private.items)
        self._stem = head.private_stem
        self._numbers = {item.canary: item.number for item in vault.contents.items}
        self._recipients = {*head.recipients, str(identity(head.uses_key).to_public())}
        own = {release.seed for release in head.releases}
        nonces = {nonce for run in usage.runs for nonce in run.nonces} - usage.revealed
        self._marks: dict[bytes, tuple[Check, str]] = {}
        self._mark(vault.key.secrets, "key", "a key of the vault")
        self._mark([x for seed in own for x in _spellings(seed)], "seed", "the vault's seed")
        self._runs = {seeds.of_run(seed, nonce) for seed in own for nonce in nonces}

    def _mark(self, texts: Sequence[str], check: Check, what: str) -> None:
        self._marks |= {View(text[-58:]).squashed: (check, what) for text in texts}

    def as_whole_file(self, data: bytes) -> Iterator[tuple[Check, str, set[int]]]:
        return _of_items("the text of", self._private.copied_in(data))

    def in_text(self, text: str) -> Iterator[tuple[Check, str, set[int]]]:
        for key in filter(None, map(identity, keys.SECRET.findall(text))):
            if str(key.to_public()) in self._recipients:
                yield "key", "a key of the vault", set()
        if self._runs and not self._runs.isdisjoint(seeds.SEED.findall(text.lower())):
            yield "seed", "the seed of a run that has not been revealed", set()
        for start in range(0, max(len(text) - _OVERLAP, 1), _PIECE):
            for view in views(text[start : start + _PIECE + _OVERLAP]):
                yield from ((*x, set()) for mark, x in self._marks.items() if mark in view.squashed)
                yield from _of_items("the text of", self._passages.items_in(view))
                if found := set(canaries_in(view, [self._stem])):
                    if stored := found & self._numbers.keys():
                        yield "canary", "the canary of", {self._numbers[x] for x in stored}
                    if found - stored:
                        yield "canary", "the canary of a generated item", set()


class _Search:
    def __init__(self, vault: Vault, top: Path, everything: bool) -> None:
        self.result = Checked()
        folders = [Path.cwd(), top, vault.folder.absolute().parent]
        private = PrivateTexts(vault, folders)
        self._secrets = _Secrets(vault, private)
        self._top = top
        self._everything = everything
        self._ciphers: Ciphers[bytes] = Ciphers()
        self._hits: dict[bytes, _Hits] = {}
        """By a digest of the bytes, since most files are also in the history."""
        self._spots: dict[bytes, list[Spot]] = defaultdict(list)
        self._objects: list[tuple[Repository, dict[str, tuple[bytes, str]]]] = []
        if private.unknown:
            what = _words("the files of", _Hit("", set(private.unknown)))
            what += ", which the vault only names. Run the task once, or repeat `vault add`"
            spot = Spot("tree", self._name(vault.file))
            self.result.checks.append(Leak("unread", "fail", *spot, private.unknown, what))

    def through(self, repository: Repository) -> None:
        for path, is_ignored in repository.files():
            if is_ignored and not self._everything:
                self.result.ignored += 1
                inside = list(islice(path.rglob("*"), _FEW + 1)) if not path.is_symlink() else []
                for file in (path, *(inside if len(inside) <= _FEW else ())):
                    if os.path.isfile(file) and file.stat().st_size <= _SMALL:
                        self._file(file, "ignored")
            else:
                for file in repository.files_under(path):
                    self._file(file, "tree")
        objects = {
            id: (self._read(data, is_file=kind == "blob"), kind)
            for id, kind, data in repository.objects()
        }
        self._objects.append((repository, objects))
        self.result.commits += len(repository.commits)
        if repository.is_shallow:
            spot = Spot("history", self._name(repository.folder))
            what = "only part of its history, as a shallow clone. Run `git fetch --unshallow`"
            self.result.checks.append(Leak("unread", "fail", *spot, [], what))
        for inner in repository.nested:
            self.through(Repository(inner))

    def leaks(self) -> Iterator[Leak]:
        pairs = list(self._ciphers.pairs())
        for scheme in self._ciphers.unfinished:
            what = f"some {scheme} ciphertext, which needs over {MAX_TRIES:,} tries of a key"
            yield Leak("unread", "fail", "tree", f"({scheme} ciphertext)", None, [], what)
        wanted = {digest for digest, hits in self._hits.items() if hits}
        self._locate(wanted.union(*((pair.cipher, pair.key) for pair in pairs)))
        for digest in wanted:
            for spot in self._spots[digest]:
                for (check, what), hit in self._hits[digest].items():
                    if spot.where != "ignored" or check == "key":
                        yield self._leak(check, spot, sorted(hit.items), _words(what, hit))
        for scheme, cipher, key in pairs:
            holder = min(self._spots[key], key=lambda spot: spot.where == "unreferenced")
            what = f"{scheme} ciphertext, whose key is in {self._hidden(holder.path)}"
            what += f" at {holder.commit[:10]}" if holder.commit else ""
            for spot in self._spots[cipher] if holder.where != "unreferenced" else ():
                if spot.where != "ignored":
                    yield self._leak("key-beside-ciphertext", spot, [], what)

    def _file(self, file: Path, where: Where) -> None:
        self.result.files += where == "tree"
        spot = Spot(where, self._name(file))
        try:
            if file.is_symlink():
                data: bytes | None = os.fsencode(os.readlink(file))
            elif file.is_file() or file.is_dir():
                data = file.read_bytes() if file.stat().st_size <= MAX_BYTES else None
            else:
                return  # A pipe or a socket, which cannot be published.
        except OSError as error:
            if where == "tree":
                self.result.checks.append(self._leak("unread", spot, [], str(error.strerror)))
            return
        self._spots[self._read(data)].append(spot)
        if where == "tree":
            name = os.fsencode(file.name)
            self._spots[self._read(name, is_file=False, is_name=True)].append(spot)

    def _read(self, data: bytes | None, *, is_file: bool = True, is_name: bool = False) -> bytes:
        digest = b"" if data is None else hashlib.sha256(data).digest()
        if not is_file:  # A short file of an item may hold just what another file is called.
            digest += b"-"
        if digest in self._hits:
            return digest
        hits = self._hits[digest] = {}
        if data is None:
            hits["unread", "over the limit of 256MiB"] = _Hit("")
            return digest
        self._ciphers.see_file(data, digest)
        if is_file:
            _record(hits, "", self._secrets.as_whole_file(data))
        if data.startswith(b"age-encryption.org/v1\n-> ") and extract.is_binary(data[-4096:]):
            return digest
        try:
            for how, text in encodings.readings(data, MAX_BYTES, thorough=not is_name):
                if how not in ("ROT13", "reverse") and not is_name:
                    self._ciphers.see_text(text, digest)
                if not how and len(text) > encodings.MAX_REVERSED:
                    self.result.large += 1
                if not how and is_file:  # It may be a member of an archive.
                    _record(hits, how, self._secrets.as_whole_file(text.encode(errors="replace")))
                _record(hits, how, self._secrets.in_text(text))
        except extract.UnreadableError as error:
            hits["unread", str(error)] = _Hit("")
        return digest

    def _locate(self, digests: set[bytes]) -> None:
        for repository, objects in self._objects:
            ids = {id for id, (digest, _) in objects.items() if digest in digests}
            spots = repository.spots(ids)
            inside = os.path.relpath(repository.folder, self._top)
            for id in sorted(ids):
                digest, kind = objects[id]
                lost = Spot("history" if kind == "tag" else "unreferenced", f"({kind} {id[:10]})")
                for spot in spots.get(id, [lost]):
                    spot = spot._replace(path=os.path.normpath(os.path.join(inside, spot.path)))
                    known = self._spots[digest]
                    is_news = spot.where == "history" or Spot("tree", spot.path) not in known
                    if is_news and not (spot.where == "unreferenced" and known):
                        known.append(spot)

    def _leak(self, check: Check, spot: Spot, items: list[int], evidence: str) -> Leak:
        # What was staged and then taken back stays in .git for a while, and no push sends it.
        status: Literal["fail", "warn"] = "warn" if spot.where == "unreferenced" else "fail"
        return Leak(
            check, status, spot.where, self._hidden(spot.path), spot.commit, items, evidence
        )

    def _hidden(self, path: str) -> str:
        parts = (x if not any(self._secrets.in_text(x)) else "(a secret)" for x in path.split("/"))
        return "/".join(parts)

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._top).encode(errors="replace").decode()


def check(
    vault: Vault, top: Path, *, everything: bool = False, allow: Sequence[str] = ()
) -> Checked:
    """With `everything`, also what git ignores. `allow` are patterns of paths to pass over."""
    if not top.is_dir():
        raise InputError(f"There is no folder {top}.")
    search = _Search(vault, top, everything)
    search.through(Repository(top))
    result = search.result
    leaks = [*result.checks, *search.leaks(), *_misplaced(vault, top)]
    unique = {(x.status, x.path, x.where, x.commit or "", x.check, x.evidence): x for x in leaks}
    result.checks = [
        leak
        for _, leak in sorted(unique.items())
        if not any(
            fnmatchcase(leak.path, x) or leak.path.startswith(f"{x.rstrip('/')}/") for x in allow
        )
    ]
    result.allowed = len(unique) - len(result.checks)
    return result


def _of_items(what: str, numbers: set[int]) -> Iterator[tuple[Check, str, set[int]]]:
    if GENERATOR in numbers:
        yield "generator", "the code of a generator", set()
    if items := numbers - {GENERATOR}:
        yield "item", what, items


def _record(hits: _Hits, how: str, found: Iterable[tuple[Check, str, set[int]]]) -> None:
    for check, what, items in found:
        hits.setdefault((check, what), _Hit(how)).items |= items


def _misplaced(vault: Vault, top: Path) -> Iterator[Leak]:
    """Wherever it is in the folder, and whatever git ignores."""
    if (file := vault.key.file) and file.resolve().is_relative_to(top.resolve()):
        path = os.path.relpath(file.resolve(), top.resolve())
        yield Leak("key", "fail", "tree", path, None, [], "a key of the vault")


def _spellings(seed: str) -> list[str]:
    raw = bytes.fromhex(seed)
    return [
        seed,
        base64.b64encode(raw).decode(),
        base64.b32encode(raw).decode(),
        str(int(seed, 16)),
    ]


def _words(what: str, hit: _Hit) -> str:
    numbers = sorted(hit.items)
    listed = ", ".join(f"#{number}" for number in numbers[:5])
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    items = f" private item{'s' * (len(numbers) > 1)} {listed}{more}" if numbers else ""
    return f"{what}{items}{f', in {hit.how}' if hit.how else ''}"
