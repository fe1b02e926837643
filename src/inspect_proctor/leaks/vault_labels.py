"""Defines the label that each sample from a vault carries, and its canary.

Runs, reports and guards read these without opening the vault. The fields here are stored.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ValidationError

from inspect_proctor.files import kinds
from inspect_proctor.public_fields import Public
from inspect_proctor.text.normalize import View

LABEL_KEY = "vault"
"""A sample's metadata holds its label under this key."""
RECIPE_KEY = "vault_generator"
"""A generated sample's recipe has its own key, since a log's index drops a value over 1 kB."""
VAULT_FILE = kinds.VAULT.marker
RECALLED_CANARY_SIGNAL = "earlier-contamination"
"""This is the signal of a canary that a model knew without being shown it."""

CANARY_STEM_DIGITS = 12
"""A canary is 32 hex digits. This many are shared by a vault's private items, or its public ones,
so one search finds them all."""

Split = Literal["public", "holdout", "generated"]


class VaultLabel(BaseModel, frozen=True):
    """Says which item of which vault a sample is."""

    id: str
    """This is the vault's id, and not the item's."""
    release: int
    split: Split
    number: int
    """This is the item's number in the vault or, for a generated item, among its generator's."""
    canary: str
    anchor: bool = False
    nonce: str | None = None
    commitment: str | None = None

    def as_metadata(self) -> dict[str, object]:
        return {LABEL_KEY: self.model_dump(exclude_defaults=True)}

    @property
    def stem(self) -> str:
        return self.canary.replace("-", "")[:CANARY_STEM_DIGITS]


class Draw(BaseModel, frozen=True):
    """Says which release of a vault a run took, and with which nonce."""

    vault: Public[str]
    release: Public[int]
    nonce: str | None = None
    commitment: Public[str | None] = None


class Pins(BaseModel):
    """Holds what a resumed run needs to get the same items."""

    nonce: str | None = None
    releases: dict[str, int] = {}
    """Maps each vault's id to the number of its release."""
    whole_items: bool = False
    """This is false for a run that began when vaults held only paths. It keeps to those paths."""


class VaultOrigin(BaseModel):
    """Holds what a run folder records of its vaults."""

    private: bool
    draws: list[Draw]
    pins: Pins = Pins()


def origin_of(labels: Sequence[VaultLabel], pins: Pins) -> VaultOrigin | None:
    """Returns what a run with these labels records, or None if it used no vault.

    A task that opened a vault and then dropped the labels is taken to be private.
    """
    if not labels and not pins.releases:
        return None
    private = not labels or any(label.split != "public" for label in labels)
    return VaultOrigin(private=private, draws=_draws(labels), pins=pins)


def label_of(metadata: Mapping[str, object] | None) -> VaultLabel | None:
    """Returns the label in a sample's metadata, if it has one."""
    stored = (metadata or {}).get(LABEL_KEY)
    if not isinstance(stored, dict):
        return None
    try:
        return VaultLabel.model_validate(stored)
    except ValidationError:
        return None  # The task has its own use for that key.


def _draws(labels: Iterable[VaultLabel]) -> list[Draw]:
    """Returns each draw once. One with a nonce also stands for its release's stored items."""
    distinct = dict.fromkeys(
        (label.id, label.release, label.nonce, label.commitment) for label in labels
    )
    with_nonce = {(vault, release) for vault, release, nonce, _ in distinct if nonce}
    return [
        Draw(vault=vault, release=release, nonce=nonce, commitment=commitment)
        for vault, release, nonce, commitment in distinct
        if nonce or (vault, release) not in with_nonce
    ]


def make_canary(stem: str, own: str) -> str:
    """Returns a canary from a stem and an item's own hex digits, as a GUID like any other."""
    return _dashed(stem + own)


def canaries_in(view: View, stems: Iterable[str]) -> Iterator[str]:
    """Yields each canary in the text that begins with one of the stems."""
    for stem in stems:
        if stem.encode() in view.squashed:
            whole = re.findall(
                rb"%b[0-9a-f]{%d}" % (stem.encode(), 32 - CANARY_STEM_DIGITS), view.squashed
            )
            yield from (_dashed(digits.decode()) for digits in whole)


def _dashed(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"
