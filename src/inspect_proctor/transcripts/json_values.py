"""Takes what a reader wants out of JSON of any shape.

A log may hold any value in any place. Here a value of the wrong type reads as empty, so that the
readers need few checks of their own.
"""

import ast
import json
import warnings
from typing import Any, AnyStr

import msgspec

from inspect_proctor.transcripts.limits import MAX_ARGUMENT_DEPTH, check_density

JsonObject = dict[str, Any]

_decode_strictly = msgspec.json.Decoder().decode
_MAX_PYTHON_LITERAL_CHARACTERS = 100_000
_TEXT_KEYS = ("text", "content", "output", "stdout", "value")
_MEDIA_TYPES = ("image", "audio", "video", "file", "blob", "uri", "screenshot", "encrypted_content")


def loads(data: AnyStr) -> object:
    """Decodes JSON leniently. Raises `ValueError`, or `RecursionError` for deep nesting."""
    check_density(data)
    try:
        return _decode_strictly(data)
    except ValueError:
        # Python programs log NaN and half surrogates, and a cut-off output may split a character.
        text = data if isinstance(data, str) else data.decode(errors="replace")
        return json.loads(text, strict=False)


def parse_if_json(value: object) -> object:
    """Returns the object or list that a string holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def parse_if_json_or_python(value: object) -> object:
    """Does what `parse_if_json` does, and also reads dicts as Python prints them."""
    value = parse_if_json(value)
    if not isinstance(value, str) or len(value) > _MAX_PYTHON_LITERAL_CHARACTERS:
        return value
    if value.startswith(("{'", "[{'")):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse_if_json(json.dumps(ast.literal_eval(value), default=str))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pass
    return value


def as_object(value: object) -> JsonObject:
    """Returns the value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """Returns the value if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def objects_in(value: object) -> list[JsonObject]:
    """Returns the objects in a list, without its other items."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def as_string(value: object) -> str:
    """Returns the value if it is a string, and otherwise an empty one."""
    return value if isinstance(value, str) else ""


def as_label(value: object) -> str | None:
    """Returns an id or name as text, or None if there is none. Logs give some as numbers."""
    if isinstance(value, str):
        if not value.isascii():
            return encodable(value)
        return value or None
    if isinstance(value, int):
        return str(value)
    return None


def first_set(source: JsonObject, *keys: str) -> Any:
    """Returns the value of the first of these keys that is neither missing, null nor ""."""
    for key in keys:
        value = source.get(key)
        if value is not None and value != "":
            return value
    return None


def text_of(content: object) -> str:
    """Returns all the text in a string, a content block or a list of them. Media is left out."""
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return _text_of_block(content)
    return str(content)


def _text_of_block(block: JsonObject) -> str:
    """Returns a content block's text. An object of unknown shape is given as its JSON."""
    kind = as_string(block.get("type"))
    if kind == "text":
        return text_of(first_set(block, "text", "content"))
    if not block or kind.removesuffix("_url").endswith(_MEDIA_TYPES):
        return ""
    if kind == "document":
        source = as_object(block.get("source"))
        if source.get("type") != "text":
            return ""
        return as_string(source.get("data"))
    if kind or len(block) == 1:
        for key in _TEXT_KEYS:
            if key in block:
                return text_of(block[key])
    return json.dumps(block, ensure_ascii=False, default=str)


def arguments_of(value: object) -> JsonObject:
    """Returns a call's arguments as a sanitized object. Any other input goes under "input"."""
    if not isinstance(value, dict):
        value = _as_arguments(parse_if_json(value))
    for key, item in value.items():
        if not (isinstance(item, str) and item.isascii() and key.isascii()):
            return as_object(sanitize(value, MAX_ARGUMENT_DEPTH))
    # Most calls have only ASCII strings, and need no copy.
    return value


def _as_arguments(value: object) -> JsonObject:
    if value is None or value == "":
        return {}
    return value if isinstance(value, dict) else {"input": value}


def encodable(text: str) -> str:
    """Returns the text with "?" for each half surrogate, which JSON allows and UTF-8 does not."""
    try:
        text.encode()
    except UnicodeError:
        return text.encode(errors="replace").decode()
    return text


def sanitize(value: object, max_depth: int) -> object:
    """Returns a copy that is encodable throughout. What is nested deeper becomes its JSON text."""
    if isinstance(value, str):
        return encodable(value)
    if not isinstance(value, dict | list):
        return value
    if max_depth == 0:
        return json.dumps(value)
    if isinstance(value, list):
        return [sanitize(item, max_depth - 1) for item in value]
    return {encodable(key): sanitize(item, max_depth - 1) for key, item in value.items()}
