"""Derives a run's seed from the vault's, and an item's from the run's.

No step can be walked back, so revealing one run's seed tells nothing of any other run.
"""

import hashlib
import hmac
import json
import re
import secrets

SEED_PATTERN = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
"""Finds a seed in a text."""

_COMPACT_JSON = json.JSONEncoder(separators=(",", ":"))


def new_seed() -> str:
    return secrets.token_hex(32)


def derive(seed: str, *purpose: object) -> str:
    """Returns a seed of its own for each purpose."""
    message = _COMPACT_JSON.encode(purpose).encode()
    return hmac.digest(bytes.fromhex(seed), message, "sha256").hex()


def of_run(seed: str, nonce: str) -> str:
    return derive(seed, "run", nonce)


def commitment(run_seed: str) -> str:
    """Returns the digest that is published with a score, and proves the seed later."""
    return hashlib.sha256(bytes.fromhex(run_seed)).hexdigest()


def of_item(run_seed: str, generator: str, number: int) -> int:
    """Returns 63 bits: too many to try, and few enough for any library that takes over 32."""
    return int(derive(run_seed, "item", generator, number)[:16], 16) >> 1
