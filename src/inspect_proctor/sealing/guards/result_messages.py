"""Reads a tool result's message for the censor, and makes the message that stands in for it.

A withheld result must look like an ordinary empty one, so that it gives the agent no hint.
"""

import base64
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from inspect_ai.model import (
    ChatMessage,
    ChatMessageUser,
    ContentDocument,
    ContentText,
)
from inspect_ai.tool import ToolCallError

from inspect_proctor.gateway.http_types import phrase
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import UnreadableError

NO_RESULTS = "No results found."

MessageKey = tuple[str, int]


def request_failed(status: int) -> str:
    """Returns what an agent is told of a request that failed with this HTTP status."""
    return f"The request failed: {status} {phrase(status)}."


def has_document(message: ChatMessage) -> bool:
    if isinstance(message.content, str):
        return False
    return any(part.type == "document" for part in message.content)


def key_of(message: ChatMessage) -> MessageKey:
    """Identifies a result by its content, since a bridge makes its messages anew for each call."""
    content: object = message.content
    if not isinstance(message.content, str):
        content = tuple(
            getattr(part, "text", None) or getattr(part, "document", part.type)
            for part in message.content
        )
    error = None
    if message.role == "tool" and message.error:
        error = message.error.message
    return str(getattr(message, "tool_call_id", None)), hash((content, error))


def texts_of(message: ChatMessage, max_unpacked_bytes: int) -> list[str]:
    """Returns all the text that a message holds: its error, content, citations and files."""
    error = getattr(message, "error", None)
    found = [error.message] if error else []
    if isinstance(message.content, str):
        found.append(message.content)
    else:
        for part in message.content:
            if isinstance(part, ContentText):
                found += [part.text, *_citations_of(part)]
            elif isinstance(part, ContentDocument) and part.document.startswith("data:"):
                found += extract.texts(_decode_data_url(part.document), max_unpacked_bytes)
    return [text for text in found if text]


def _citations_of(part: ContentText) -> Iterator[str]:
    for citation in part.citations or ():
        fields = citation.model_dump(include={"title", "url", "cited_text"})
        yield " ".join(text for _, text in strings(fields))


def _decode_data_url(url: str) -> bytes:
    head, _, data = url.partition(",")
    try:
        if "base64" in head.lower():
            return base64.b64decode(f"{data}==")
        return unquote_to_bytes(data)
    except ValueError:
        raise UnreadableError("its base64 is damaged") from None


def as_empty_result(message: ChatMessage, instead: str) -> ChatMessage:
    """Returns the message as it would be had its tool found nothing."""
    if isinstance(message, ChatMessageUser):
        return message.model_copy(update={"content": "(no output)"})
    return message.model_copy(update={"content": instead, "error": None})


def as_missing_page(message: ChatMessage) -> ChatMessage:
    """Returns the message as it would be had its tool asked for a page that is not there."""
    if isinstance(message, ChatMessageUser):
        return as_empty_result(message, "")
    error = ToolCallError("unknown", request_failed(404))
    return message.model_copy(update={"content": "", "error": error})
