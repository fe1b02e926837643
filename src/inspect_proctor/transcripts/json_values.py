"""Takes what is wanted out of JSON of any shape. A value of the wrong type reads as empty."""

import ast
import json
import warnings
from typing import Any, AnyStr

import msgspec

from inspect_proctor.transcripts.limits import MAX_ARGUMENT_DEPTH, check_density

Object = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_MAX_LITERAL = 100_000
_TEXT_KEYS = ("text", "content", "output", "stdout", "value")
_MEDIA = ("image", "audio", "video", "file", "blob", "uri", "screenshot", "encrypted_content")


def loads(data: AnyStr) -> object:
    """Raises ValueError, or RecursionError for deep nesting."""
    check_density(data)
    try:
        return _decode(data)
    except ValueError:
        # Python programs log NaN and half surrogates, and a cut-off output may split a character.
        text = data if isinstance(data, str) else data.decode(errors="replace")
        return json.loads(text, strict=False)


def decoded(value: object) -> object:
    """The object or list that a string holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def literal(value: object) -> object:
    """Like `decoded`, but the string may also be as Python prints a dict, or a list of them."""
    value = decoded(value)
    if isinstance(value, str) and value.startswith(("{'", "[{'")) and len(value) <= _MAX_LITERAL:
        try:
            with warnings.catch_warnings(action="ignore"):
                return decoded(json.dumps(ast.literal_eval(value), default=str))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pass
    return value


def mapping(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: object) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def label(value: object) -> str | None:
    """An id or name, which logs give as a string or a number."""
    if isinstance(value, str):
        return (value if value.isascii() else encodable(value)) or None
    return str(value) if isinstance(value, int) else None


def first(source: Object, *keys: str) -> Any:
    """The value of the first key that is set."""
    for key in keys:
        if (value := source.get(key)) is not None and value != "":
            return value
    return None


def text_of(content: object) -> str:
    """All the text in a string, a content block or a list of them. Media is left out."""
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return str(content)
    if kind := string(content.get("type")):
        if kind.removesuffix("_url").endswith(_MEDIA):
            return ""
        if kind == "document":
            source = mapping(content.get("source"))
            return string(source.get("data")) if source.get("type") == "text" else ""
    if kind == "text":
        return text_of(first(content, "text", "content"))
    if kind or len(content) == 1:
        for key in _TEXT_KEYS:
            if key in content:
                return text_of(content[key])
    return json.dumps(content, ensure_ascii=False, default=str) if content else ""


def arguments_of(value: object) -> Object:
    if not isinstance(value, dict):
        value = decoded(value)
    if isinstance(value, dict):
        for key, item in value.items():
            if not (isinstance(item, str) and item.isascii() and key.isascii()):
                break
        else:
            return value
    else:
        value = {} if value is None or value == "" else {"input": value}
    return mapping(tame(value, MAX_ARGUMENT_DEPTH))


def encodable(text: str) -> str:
    """Without the half surrogates that JSON allows and UTF-8 does not."""
    try:
        text.encode()
    except UnicodeError:
        return text.encode(errors="replace").decode()
    return text


def tame(value: object, depth: int) -> object:
    """Encodable throughout, and with whatever is nested deeper kept as its JSON text."""
    if isinstance(value, str):
        return encodable(value)
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return json.dumps(value)
    if isinstance(value, list):
        return [tame(item, depth - 1) for item in value]
    return {encodable(key): tame(item, depth - 1) for key, item in value.items()}
