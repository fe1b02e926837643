"""Finds a vault's secrets in the bytes of one file: its items, canaries, keys and seeds."""

import base64
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from inspect_proctor.leaks.vault_labels import canaries_in
from inspect_proctor.text.normalize import View, views
from inspect_proctor.vault.check.find_items import Passages
from inspect_proctor.vault.check.find_keys import age_identity
from inspect_proctor.vault.check.private_texts import GENERATOR_NUMBER, PrivateTexts
from inspect_proctor.vault.generators import seeds
from inspect_proctor.vault.storage import keys
from inspect_proctor.vault.storage.usage_log import read_usage
from inspect_proctor.vault.storage.vault_file import Vault

Check = Literal["item", "generator", "canary", "key", "seed", "key-beside-ciphertext", "unread"]

_PIECE_CHARACTERS = 2**22
"""A long text is searched in pieces of this length, which overlap."""
_OVERLAP_CHARACTERS = 2**16
_TELLING_CHARACTERS = 58
"""A key or a seed is known by this much of its end, which leaves out the prefix of an age key."""


class Secret(NamedTuple):
    """Names one kind of secret that was found, and never quotes it."""

    check: Check
    description: str
    items: frozenset[int] = frozenset()
    """The secret belongs to the items with these numbers, if to any."""


VAULT_KEY = Secret("key", "a key of the vault")
_VAULT_SEED = Secret("seed", "the vault's seed")


class SecretFinder:
    """Knows all of one vault's secrets."""

    def __init__(self, vault: Vault, private: PrivateTexts) -> None:
        head = vault.contents.head
        usage = read_usage(vault)
        self._private = private
        self._passages = Passages(private.items)
        self._canary_stem = head.private_stem
        self._numbers_by_canary = {item.canary: item.number for item in vault.contents.items}
        self._recipients = {*head.recipients, str(age_identity(head.uses_key).to_public())}
        vault_seeds = {release.seed for release in head.releases}
        nonces = {nonce for run in usage.runs for nonce in run.nonces} - usage.revealed
        self._run_seeds = {seeds.of_run(seed, nonce) for seed in vault_seeds for nonce in nonces}
        self._secrets_by_text: dict[bytes, Secret] = {}
        self._look_for(vault.key.secrets, VAULT_KEY)
        for seed in vault_seeds:
            self._look_for(_spellings(seed), _VAULT_SEED)

    def as_whole_file(self, data: bytes) -> Iterator[Secret]:
        """Yields the secrets of which these bytes are a whole copy."""
        return _secrets_of(self._private.copied_in(data))

    def in_text(self, text: str) -> Iterator[Secret]:
        for candidate in keys.AGE_SECRET_KEY.findall(text):
            identity = age_identity(candidate)
            if identity and str(identity.to_public()) in self._recipients:
                yield VAULT_KEY
        if self._run_seeds and not self._run_seeds.isdisjoint(
            seeds.SEED_PATTERN.findall(text.lower())
        ):
            yield Secret("seed", "the seed of a run that has not been revealed")
        for start in range(0, max(len(text) - _OVERLAP_CHARACTERS, 1), _PIECE_CHARACTERS):
            for view in views(text[start : start + _PIECE_CHARACTERS + _OVERLAP_CHARACTERS]):
                yield from self._in_view(view)

    def _in_view(self, view: View) -> Iterator[Secret]:
        for text, secret in self._secrets_by_text.items():
            if text in view.squashed:
                yield secret
        yield from _secrets_of(self._passages.items_in(view))
        canaries = set(canaries_in(view, [self._canary_stem]))
        stored = {canary for canary in canaries if canary in self._numbers_by_canary}
        if stored:
            numbers = frozenset(self._numbers_by_canary[canary] for canary in stored)
            yield Secret("canary", "the canary of", numbers)
        if canaries - stored:
            yield Secret("canary", "the canary of a generated item")

    def _look_for(self, texts: Iterable[str], secret: Secret) -> None:
        for text in texts:
            self._secrets_by_text[View(text[-_TELLING_CHARACTERS:]).squashed] = secret


def _secrets_of(numbers: set[int]) -> Iterator[Secret]:
    if GENERATOR_NUMBER in numbers:
        yield Secret("generator", "the code of a generator")
    items = frozenset(numbers - {GENERATOR_NUMBER})
    if items:
        yield Secret("item", "the text of", items)


def _spellings(seed: str) -> list[str]:
    raw = bytes.fromhex(seed)
    return [
        seed,
        base64.b64encode(raw).decode(),
        base64.b32encode(raw).decode(),
        str(int(seed, 16)),
    ]
