"""From the vault's seed to a run's, and from that to an item's. No step can be walked back."""

import hashlib
import hmac
import json
import re
import secrets

SEED = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


def fresh() -> str:
    return secrets.token_hex(32)


def derived(seed: str, *purpose: object) -> str:
    message = json.dumps(purpose, separators=(",", ":")).encode()
    return hmac.digest(bytes.fromhex(seed), message, "sha256").hex()


def of_run(seed: str, nonce: str) -> str:
    return derived(seed, "run", nonce)


def commitment(run_seed: str) -> str:
    return hashlib.sha256(bytes.fromhex(run_seed)).hexdigest()


def of_item(run_seed: str, generator: str, number: int) -> int:
    """63 bits: too many to try, and few enough for any library that takes more than 32."""
    return int(derived(run_seed, "item", generator, number)[:16], 16) >> 1
