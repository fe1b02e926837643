"""Keeps the keys and passwords in a model's arguments and address out of what Proctor stores."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "***"
_MIN_SECRET_CHARS = 6
"""A shorter value, such as the "none" that a local server takes, also occurs in ordinary text."""

# What these two match is part of fingerprint recipe 2, so matching more needs a new recipe.
_CREDENTIAL_NAME = re.compile(
    r"(?i)(?:.*(?:api|access|secret|subscription).?key"
    r"|.*(?:api|access|auth|bearer|hf|security|session).?token"
    r"|.*(?:secret|password|authorization|cookie)"
    r"|key|token|auth|sig|aws_access_key_id)"
)
_CREDENTIAL_IN_URL = re.compile(
    r"(?i)(?<=://)(?P<login>[^/?#\s]*)@"
    r"|(?<=[?&])(?:[\w-]*(?:key|token|secret|password|signature)|sig|code)=(?P<value>[^&#\s'\"]*)"
)


def without_credentials(value: Any) -> Any:
    """Returns a model's arguments without their credentials, at any depth."""
    if isinstance(value, str) and "://" in value:
        return _CREDENTIAL_IN_URL.sub("", value)
    if isinstance(value, Mapping):
        kept = (name for name in value if not _CREDENTIAL_NAME.fullmatch(str(name)))
        return {name: without_credentials(value[name]) for name in kept}
    return value


def credentials_in(value: object) -> set[str]:
    """Returns each key and password that a model's arguments hold, at any depth."""
    found = set(_find_credentials(value))
    found |= {unquote(text) for text in found}
    return {text for text in found if len(text) >= _MIN_SECRET_CHARS}


def masked(value: Any, credentials: set[str]) -> Any:
    """Returns a text, or plain data that holds texts, with the given credentials masked."""
    if type(value) is str:
        for credential in sorted(credentials, key=len, reverse=True):
            value = value.replace(credential, MASK)
    elif type(value) is dict:
        return {name: masked(item, credentials) for name, item in value.items()}
    elif type(value) is list:
        return [masked(item, credentials) for item in value]
    return value


def with_urls_masked(text: str) -> str:
    """Returns a user's text, for an error to quote, without the credentials of URLs in it."""
    return re.sub(r"(?<=:)[^/\s:]+(?=@)", MASK, masked(text, credentials_in(text)))


def _find_credentials(value: object) -> Iterator[str]:
    if isinstance(value, str) and "://" in value:
        for found in _CREDENTIAL_IN_URL.finditer(value):
            if found["login"]:
                yield found["login"].rpartition(":")[2]
            elif found["value"]:
                yield found["value"]
    elif isinstance(value, Mapping):
        for name, item in value.items():
            if _CREDENTIAL_NAME.fullmatch(str(name)) and isinstance(item, str):
                yield item.removeprefix("Bearer ")
            else:
                yield from _find_credentials(item)
