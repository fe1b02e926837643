"""Finds ciphertext that lies beside its key, by trying the keys that a repository holds. Pure."""

import base64
import binascii
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice
from typing import Any, Generic, NamedTuple, TypeVar

import pyrage
from cryptography.fernet import Fernet, InvalidToken

from inspect_proctor.vault.storage.keys import SECRET

Place = TypeVar("Place")

MAX_TRIES = 1_000_000
"""Of a key on a ciphertext, for each scheme."""

_ROWS_TRIED = 20
"""The rows of one table are alike, so only its first ones are searched for keys of their own."""
_PROSE_START = 20
_HIGH_BITS = bytes(byte >> 7 for byte in range(256))
_AGE = (b"age-encryption.org/v1\n", b"-----BEGIN AGE ENCRYPTED FILE-----")
_AGE_HEAD = 2**16
_FERNET_KEY = re.compile(r"(?<![\w-])[\w-]{43}=(?![\w=])", re.ASCII)
_FERNET_TOKEN = re.compile(r"gAAAAA[\w-]{90,}+=*", re.ASCII)
_BASE64 = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{31,}+={0,2}")
_NAMED = re.compile(
    r"""(?i)(?:key|password|passphrase|secret|canary)\w{0,20}+["']?\s*+(?:: str )?[:=]\s*+"""
    r"""(?:"([^"\n]{4,300})"|'([^'\n]{4,300})'|([^\s"']{4,300}))"""
)
_FIELD = re.compile(r'"([^"\n]{4,300})"(?!\s*:)|(?:^|(?<=[,;\t]))([^,;\t"\n]{4,300})(?=[,;\t]|$)')


class Pair(NamedTuple, Generic[Place]):
    scheme: str
    cipher: Place
    key: Place


class Ciphers(Generic[Place]):
    """Is shown every file, and then tries each key on each ciphertext of its scheme."""

    def __init__(self) -> None:
        self._keys: dict[str, dict[str, Place]] = {"age": {}, "Fernet": {}, "XOR": {}}
        self._ciphers: dict[str, dict[bytes, Place]] = {"age": {}, "Fernet": {}, "XOR": {}}
        self._in_rows: list[Pair[Place]] = []
        self.unfinished: list[str] = []
        """The schemes with too many keys and ciphertexts to try, once `pairs` has been read."""

    def see_file(self, data: bytes, place: Place) -> None:
        if data.startswith(_AGE[1]):
            with suppress(ValueError):
                data = base64.b64decode(data[len(_AGE[1]) :].partition(b"-----END")[0])
        if data.startswith(_AGE[0]):
            self._cipher("age", data[:_AGE_HEAD], place)

    def see_text(self, text: str, place: Place) -> None:
        for secret in SECRET.findall(text):
            self._key("age", secret.upper(), place)
        for key in _FERNET_KEY.finditer(text):
            self._key("Fernet", key[0], place)
        for token in _FERNET_TOKEN.finditer(text):
            self._cipher("Fernet", token[0].encode(), place)
        for named in _NAMED.finditer(text):
            self._key("XOR", named[named.lastindex or 0], place)
        if len(text) <= 300 and text.strip() and "\n" not in text.strip():  # A key's own file.
            self._key("XOR", text.strip(), place)
        rows_tried = 0
        for run in _BASE64.finditer(text):
            if data := _scrambled(run[0]):
                self._cipher("XOR", data, place)
                rows_tried += 1
                if rows_tried <= _ROWS_TRIED and _has_key_in_row(text, run, data):
                    self._in_rows.append(Pair("XOR", place, place))

    def pairs(self) -> Iterator[Pair[Place]]:
        yield from self._in_rows
        for scheme in self._ciphers:
            yield from self._pairs_of(scheme)

    def _pairs_of(self, scheme: str) -> Iterator[Pair[Place]]:
        keys: dict[bytes, list[str]] = defaultdict(list)
        for key in self._keys[scheme]:
            for pattern in _patterns_opened_by(scheme, key):
                keys[pattern].append(key)
        opened: set[Place] = set()
        tries = 0
        for data, place in self._ciphers[scheme].items():
            if place in opened:
                continue
            for key in keys.get(_high_bits(data) if scheme == "XOR" else b"", ()):
                tries += 1
                if tries > MAX_TRIES:
                    self.unfinished.append(scheme)
                    return
                if _opens(scheme, data, key):
                    opened.add(place)
                    yield Pair(scheme, place, self._keys[scheme][key])
                    break

    def _key(self, scheme: str, key: str, place: Place) -> None:
        self._keys[scheme].setdefault(key, place)

    def _cipher(self, scheme: str, data: bytes, place: Place) -> None:
        self._ciphers[scheme].setdefault(data, place)


def identity(secret: str) -> Any:
    try:
        return pyrage.x25519.Identity.from_str(secret.upper())
    except pyrage.IdentityError:
        return None


def _has_key_in_row(text: str, run: re.Match[str], data: bytes) -> bool:
    """Some benchmarks put each row's key in the row."""
    before = text[max(run.start() - 2000, 0) : run.start()].rpartition("\n")[2]
    after = text[run.end() : run.end() + 50_000].partition("\n")[0]
    fields = _FIELD.findall(f"{before}{after}".rstrip())[:50]
    return any(_opens("XOR", data, "".join(each)) for each in fields)


def _patterns_opened_by(scheme: str, key: str) -> set[bytes]:
    """XOR gives ASCII only where the high bits of both sides agree, which spares most tries."""
    if scheme != "XOR":
        return {b""}
    return {_high_bits(bytes(islice(cycle(pad), _PROSE_START))) for pad in _pads(key)}


def _high_bits(data: bytes) -> bytes:
    return data[:_PROSE_START].translate(_HIGH_BITS)


def _pads(key: str) -> tuple[bytes, bytes]:
    plain = key.encode(errors="replace")
    return hashlib.sha256(plain).digest(), plain


def _scrambled(run: str) -> bytes | None:
    """The first bytes of base64 that does not hold text."""
    try:
        data = base64.b64decode(run[:128], validate=True)
    except binascii.Error:
        return None
    is_a_name = not re.search(r"[a-z]", run) or not re.search(r"[A-Z].*[A-Z]", run[:128])
    return None if is_a_name or _is_prose(data) else data


def _opens(scheme: str, data: bytes, key: str) -> bool:
    if scheme == "age":
        try:
            pyrage.decrypt(data, list(filter(None, [identity(key)])))
        except pyrage.DecryptError as error:
            return "decryption error" in str(error)  # The header opened, and the rest is cut off.
        return True
    if scheme == "Fernet":
        try:
            Fernet(key).decrypt(data)
        except (InvalidToken, ValueError):
            return False
        return True
    return any(_is_prose(bytes(map(int.__xor__, data, cycle(pad)))) for pad in _pads(key))


def _is_prose(data: bytes) -> bool:
    """Bytes at random pass less than once in a billion times."""
    if not data[:_PROSE_START].isascii():
        return False
    text = " ".join(data.decode(errors="ignore").split())
    words = re.findall(r"\b[A-Za-z][a-z]+\b", text)
    return text.isprintable() and " " in text and sum(map(len, words)) * 2 > len(data)
