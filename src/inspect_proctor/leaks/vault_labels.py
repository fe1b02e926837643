"""What a sample from a vault says of itself, and the canaries that it carries. Pure."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ValidationError

from inspect_proctor.public_fields import Public
from inspect_proctor.text.normalize import View

LABEL_KEY = "vault"
RECIPE_KEY = "vault_generator"
"""Apart from the label, because the index of a log drops any metadata of over 1 kB."""
VAULT_FILE = "vault.age"
RECALLED = "earlier-contamination"
"""The signal of a canary that a model knew without being shown it."""

STEM = 12
"""A canary is 32 hex digits. This many are shared by a vault's private items, or its public ones,
so one search finds them all."""

Split = Literal["public", "holdout", "generated"]


class VaultLabel(BaseModel, frozen=True):
    id: str
    """The vault's."""
    release: int
    split: Split
    number: int
    """In the vault or, for a generated item, among its generator's."""
    canary: str
    anchor: bool = False
    nonce: str | None = None
    commitment: str | None = None

    def as_metadata(self) -> dict[str, object]:
        return {LABEL_KEY: self.model_dump(exclude_defaults=True)}

    @property
    def stem(self) -> str:
        return self.canary.replace("-", "")[:STEM]


class Draw(BaseModel, frozen=True):
    """What one run took from one vault."""

    vault: Public[str]
    release: Public[int]
    nonce: str | None = None
    commitment: Public[str | None] = None


class Pins(BaseModel):
    """What a resumed run needs to get the same items."""

    nonce: str | None = None
    releases: dict[str, int] = {}
    """By vault."""
    whole_items: bool = False
    """False for a run that began when vaults held only the paths of files. It keeps to those."""


class VaultOrigin(BaseModel):
    """What a run folder records of its vaults."""

    private: bool
    draws: list[Draw]
    pins: Pins = Pins()


def origin_of(labels: Sequence[VaultLabel], pins: Pins) -> VaultOrigin | None:
    """A task that opened a vault and then dropped the labels is taken to be private."""
    if not labels and not pins.releases:
        return None
    private = not labels or any(label.split != "public" for label in labels)
    return VaultOrigin(private=private, draws=_draws(labels), pins=pins)


def label_of(metadata: Mapping[str, object] | None) -> VaultLabel | None:
    if not isinstance(stored := (metadata or {}).get(LABEL_KEY), dict):
        return None
    try:
        return VaultLabel.model_validate(stored)
    except ValidationError:
        return None  # The task's own use of the word.


def _draws(labels: Iterable[VaultLabel]) -> list[Draw]:
    found = dict.fromkeys((x.id, x.release, x.nonce, x.commitment) for x in labels)
    generated = {(vault, release) for vault, release, nonce, _ in found if nonce}
    return [
        Draw(vault=vault, release=release, nonce=nonce, commitment=commitment)
        for vault, release, nonce, commitment in found
        if nonce or (vault, release) not in generated
    ]


def canary(stem: str, own: str) -> str:
    """Written as a GUID, as the canaries of benchmarks are."""
    return _dashed(stem + own)


def canaries_in(view: View, stems: Iterable[str]) -> Iterator[str]:
    for stem in stems:
        if stem.encode() in view.squashed:
            whole = re.findall(rb"%b[0-9a-f]{%d}" % (stem.encode(), 32 - STEM), view.squashed)
            yield from (_dashed(each.decode()) for each in whole)


def _dashed(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"
