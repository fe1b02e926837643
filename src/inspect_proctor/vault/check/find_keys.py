"""Finds ciphertext that lies beside its key, by trying each key that a repository holds.

It knows age, Fernet, and the XOR with which some benchmarks hide their answers.
"""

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

from inspect_proctor.vault.storage.keys import AGE_SECRET_KEY

Place = TypeVar("Place")

MAX_TRIES = 1_000_000
"""For each scheme, a key is tried on a ciphertext at most this many times."""

_ROWS_TRIED = 20
"""The rows of one table are alike, so only its first ones are searched for keys of their own."""
_PROSE_START_BYTES = 20
"""Decrypted bytes count as prose only if this many at their start are ASCII."""
_HIGH_BITS = bytes(byte >> 7 for byte in range(256))
_AGE_START = b"age-encryption.org/v1\n"
_ARMORED_AGE_START = b"-----BEGIN AGE ENCRYPTED FILE-----"
_AGE_HEAD_BYTES = 2**16
_FERNET_KEY = re.compile(r"(?<![\w-])[\w-]{43}=(?![\w=])", re.ASCII)
_FERNET_TOKEN = re.compile(r"gAAAAA[\w-]{90,}+=*", re.ASCII)
_BASE64 = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{31,}+={0,2}")
_NAMED_KEY = re.compile(
    r"""(?i)(?:key|password|passphrase|secret|canary)\w{0,20}+["']?\s*+(?:: str )?[:=]\s*+"""
    r"""(?:"([^"\n]{4,300})"|'([^'\n]{4,300})'|([^\s"']{4,300}))"""
)
_ROW_FIELD = re.compile(
    r'"([^"\n]{4,300})"(?!\s*:)|(?:^|(?<=[,;\t]))([^,;\t"\n]{4,300})(?=[,;\t]|$)'
)


class OpenedCiphertext(NamedTuple, Generic[Place]):
    """Says where a ciphertext lies, and where the key that opens it does."""

    scheme: str
    ciphertext_place: Place
    key_place: Place


class CiphertextFinder(Generic[Place]):
    """Collects keys and ciphertexts from every file, and then tries each on those of its scheme."""

    def __init__(self) -> None:
        self._keys: dict[str, dict[str, Place]] = {"age": {}, "Fernet": {}, "XOR": {}}
        self._ciphertexts: dict[str, dict[bytes, Place]] = {"age": {}, "Fernet": {}, "XOR": {}}
        self._opened_in_rows: list[OpenedCiphertext[Place]] = []
        self.unfinished: list[str] = []
        """Once `opened` has been read, this lists the schemes that needed too many tries."""

    def add_file(self, data: bytes, place: Place) -> None:
        """Notes a file that is age ciphertext as a whole."""
        if data.startswith(_ARMORED_AGE_START):
            body = data.removeprefix(_ARMORED_AGE_START).partition(b"-----END")[0]
            with suppress(ValueError):
                data = base64.b64decode(body)
        if data.startswith(_AGE_START):
            self._add_ciphertext("age", data[:_AGE_HEAD_BYTES], place)

    def add_text(self, text: str, place: Place) -> None:
        """Notes whatever in a text may be a key or a ciphertext."""
        for secret in AGE_SECRET_KEY.findall(text):
            self._add_key("age", secret.upper(), place)
        for key in _FERNET_KEY.finditer(text):
            self._add_key("Fernet", key[0], place)
        for token in _FERNET_TOKEN.finditer(text):
            self._add_ciphertext("Fernet", token[0].encode(), place)
        for named in _NAMED_KEY.finditer(text):
            self._add_key("XOR", named[named.lastindex or 0], place)
        if len(text) <= 300 and text.strip() and "\n" not in text.strip():
            self._add_key("XOR", text.strip(), place)  # It may be a key's own file.
        rows_tried = 0
        for encoded in _BASE64.finditer(text):
            data = _ciphertext_in(encoded[0])
            if not data:
                continue
            self._add_ciphertext("XOR", data, place)
            rows_tried += 1
            if rows_tried <= _ROWS_TRIED and _has_key_in_row(text, encoded, data):
                self._opened_in_rows.append(OpenedCiphertext("XOR", place, place))

    def opened(self) -> Iterator[OpenedCiphertext[Place]]:
        """Yields the places whose ciphertext a key opens."""
        yield from self._opened_in_rows
        for scheme in self._ciphertexts:
            yield from self._try_keys(scheme)

    def _try_keys(self, scheme: str) -> Iterator[OpenedCiphertext[Place]]:
        keys_by_pattern: dict[bytes, list[str]] = defaultdict(list)
        for key in self._keys[scheme]:
            for pattern in _patterns_opened_by(scheme, key):
                keys_by_pattern[pattern].append(key)
        opened: set[Place] = set()
        tries = 0
        for data, place in self._ciphertexts[scheme].items():
            if place in opened:
                continue
            pattern = _high_bits(data) if scheme == "XOR" else b""
            for key in keys_by_pattern.get(pattern, ()):
                tries += 1
                if tries > MAX_TRIES:
                    self.unfinished.append(scheme)
                    return
                if _opens(scheme, data, key):
                    opened.add(place)
                    yield OpenedCiphertext(scheme, place, self._keys[scheme][key])
                    break

    def _add_key(self, scheme: str, key: str, place: Place) -> None:
        self._keys[scheme].setdefault(key, place)

    def _add_ciphertext(self, scheme: str, data: bytes, place: Place) -> None:
        self._ciphertexts[scheme].setdefault(data, place)


def age_identity(secret: str) -> Any:
    """Returns pyrage's object for a secret age key, or None if the text is no such key."""
    try:
        return pyrage.x25519.Identity.from_str(secret.upper())
    except pyrage.IdentityError:
        return None


def _has_key_in_row(text: str, encoded: re.Match[str], data: bytes) -> bool:
    """Returns whether a field on the same line opens the data, as in some benchmarks' tables."""
    before = text[max(encoded.start() - 2000, 0) : encoded.start()].rpartition("\n")[2]
    after = text[encoded.end() : encoded.end() + 50_000].partition("\n")[0]
    fields = _ROW_FIELD.findall(f"{before}{after}".rstrip())[:50]
    return any(_opens("XOR", data, quoted or bare) for quoted, bare in fields)


def _patterns_opened_by(scheme: str, key: str) -> set[bytes]:
    """Returns the patterns of high bits that a ciphertext must have for the key to open it.

    XOR gives ASCII only where the high bits of both sides agree, which spares most tries.
    """
    if scheme != "XOR":
        return {b""}
    return {_high_bits(bytes(islice(cycle(pad), _PROSE_START_BYTES))) for pad in _pads(key)}


def _high_bits(data: bytes) -> bytes:
    return data[:_PROSE_START_BYTES].translate(_HIGH_BITS)


def _pads(key: str) -> tuple[bytes, bytes]:
    """Returns the bytes that a text may stand for as an XOR key: its SHA-256, or itself."""
    plain = key.encode(errors="replace")
    return hashlib.sha256(plain).digest(), plain


def _ciphertext_in(encoded: str) -> bytes | None:
    """Returns the first bytes of some base64, or None if it is a name or holds prose."""
    try:
        data = base64.b64decode(encoded[:128], validate=True)
    except binascii.Error:
        return None
    is_a_name = not re.search(r"[a-z]", encoded) or not re.search(r"[A-Z].*[A-Z]", encoded[:128])
    if is_a_name or _is_prose(data):
        return None
    return data


def _opens(scheme: str, data: bytes, key: str) -> bool:
    if scheme == "age":
        return _age_opens(data, key)
    if scheme == "Fernet":
        return _fernet_opens(data, key)
    return any(_is_prose(bytes(map(int.__xor__, data, cycle(pad)))) for pad in _pads(key))


def _age_opens(data: bytes, key: str) -> bool:
    identity = age_identity(key)
    if identity is None:
        return False
    try:
        pyrage.decrypt(data, [identity])
    except pyrage.DecryptError as error:
        return "decryption error" in str(error)  # The header opened, and the rest is cut off.
    return True


def _fernet_opens(data: bytes, key: str) -> bool:
    try:
        Fernet(key).decrypt(data)
    except (InvalidToken, ValueError):
        return False
    return True


def _is_prose(data: bytes) -> bool:
    """Returns whether the bytes read as words. Under one in a billion random ones does."""
    if not data[:_PROSE_START_BYTES].isascii():
        return False
    text = " ".join(data.decode(errors="ignore").split())
    words = re.findall(r"\b[A-Za-z][a-z]+\b", text)
    return text.isprintable() and " " in text and sum(map(len, words)) * 2 > len(data)
