"""Takes credentials out of a response before `recording.py` stores it."""

import re
from urllib.parse import unquote

from inspect_proctor.gateway.http_types import HttpRequest, HttpResponse
from inspect_proctor.policy import urls

_CREDENTIAL_HEADER = re.compile(
    r"(?i)(?:.*-)?(?:authorization|cookie2?|token|api-?key|secret|session(?:-?id)?|jwt)"
)
_QUERY = re.compile(r"(?<=\?)[^\s#<>\"]+")
_MIN_SECRET_LENGTH = 16
"""A shorter value, as in `?key=population`, is likely to be in a page for other reasons."""


def without_credentials(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Drops the headers that give a credential, and masks those that the request itself sent.

    A mask has the length of what it covers. A compressed body is kept as it came.
    """
    headers = [
        (name, _QUERY.sub(lambda query: urls.without_secrets(query[0]), value))
        for name, value in response.headers
        if not _CREDENTIAL_HEADER.fullmatch(name)
    ]
    body = response.body
    for secret in _secrets_of(request):
        mask = "-" * len(secret)
        headers = [(name, value.replace(secret, mask)) for name, value in headers]
        if not response.header("content-encoding"):
            body = body.replace(secret.encode(), mask.encode())
    return HttpResponse(response.status, headers, body)


def _secrets_of(request: HttpRequest) -> list[str]:
    """Returns the credentials that a request sent in its query or its headers."""
    sent = urls.secrets_in(request.url.query)
    sent += [unquote(secret) for secret in sent]
    for name, value in request.headers:
        if _CREDENTIAL_HEADER.fullmatch(name):
            # This splits values such as "Bearer TOKEN" and "a=TOKEN; b=TOKEN".
            sent += re.split(r"[\s;,=]+", value)
    return [secret for secret in sent if secret.isascii() and len(secret) >= _MIN_SECRET_LENGTH]
