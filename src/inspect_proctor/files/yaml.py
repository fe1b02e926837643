"""Reads and writes YAML, within limits on its size and with errors that name the line.

To PyYAML alone, `no` is false and `1000:50` is a number. The loaders here read values as the
file's own users expect.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from inspect_proctor.errors import InputError
from inspect_proctor.files.read import read_text

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
"""Values are counted with every alias written out."""
MAX_COMPOSE_BYTES = 2**20

_CHARACTERS_PER_VALUE = 100
"""A long text counts as one more value for each this many characters."""
_TAG = "tag:yaml.org,2002:"
_NUMBER_STARTS = list("+-.0123456789")
_FastLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load(text: str, source: str) -> object:
    """Reads one document, with PyYAML's own types. `source` names it in an error."""
    return _load(text, source, yaml.SafeLoader)


def load_all_as_text(text: str, source: str, max_values: int) -> list[object]:
    """Reads every document, and keeps values such as `no`, `007` and `1:30` as they were typed."""
    with _as_input_error(text, source):
        _check_size(text, source, max_values)
        return list(yaml.load_all(text, _TextLoader))


def dump_for_editing(value: object) -> str:
    """Writes text of several lines as blocks, which people can edit."""
    return yaml.dump(value, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True, width=100)


def read_compose(file: Path, *, typed: bool) -> object:
    """Reads a Compose file as `load_compose` reads its text."""
    return load_compose(read_text(file, MAX_COMPOSE_BYTES), str(file), typed=typed)


def load_compose(text: str, source: str, *, typed: bool) -> object:
    """Reads a document as Docker Compose does. Without `typed`, numbers and booleans stay text."""
    return _load(text, source, _TypedComposeLoader if typed else _ComposeLoader)


def dump_compose(value: object) -> str:
    """Writes a document so that Docker Compose reads back the same values."""
    return yaml.dump(value, Dumper=_ComposeDumper, sort_keys=False)


def _load(text: str, source: str, loader: type[yaml.SafeLoader]) -> object:
    with _as_input_error(text, source):
        _check_size(text, source, MAX_VALUES)
        return yaml.load(text, loader)


def _check_size(text: str, source: str, max_values: int) -> None:
    """Refuses deep nesting, and aliases that make a document huge or endless."""
    anchor_sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, _FastLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            # An alias to a collection that is still open would make it endless.
            anchor_sizes[event.anchor] = max_values
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_before = unclosed.pop()
            anchor_sizes[anchor] = count - count_before
        elif isinstance(event, yaml.ScalarEvent):
            anchor_sizes[event.anchor] = len(event.value) // _CHARACTERS_PER_VALUE
        elif isinstance(event, yaml.AliasEvent):
            count += anchor_sizes.get(event.anchor, 0)
        count += 1
        if count > max_values:
            cause = f"with its aliases written out, it has over {max_values:,} values"
            raise InputError(f"{_place(source, event.start_mark)}: {cause}.")
        if len(unclosed) > MAX_DEPTH:
            cause = f"nested over {MAX_DEPTH} deep"
            raise InputError(f"{_place(source, event.start_mark)}: {cause}.")


@contextmanager
def _as_input_error(text: str, source: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        cause = " ".join(filter(None, (error.context, error.problem)))[:300]
        hint = _invisible_fault(text, mark.line) if mark else ""
        raise InputError(f"{_place(source, mark)}: not valid YAML: {cause}.{hint}") from None
    # A loader lets out whatever a value's constructor raises, as for the date 2024-13-01.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{source}: not valid YAML: {cause}.") from None


def _place(source: str, mark: Any) -> str:
    return f"{source}, line {mark.line + 1}" if mark else source


def _invisible_fault(text: str, line_index: int) -> str:
    """Names a tab or a non-breaking space. The loader may stop on the line after it."""
    lines = text.split("\n", line_index + 1)
    near = "\n".join(lines[max(line_index - 1, 0) : line_index + 1])
    if re.search(r"(?m)^[ -]*\t", near):
        return " YAML is indented with spaces, and there is a tab."
    if re.search(r"[:-]\xa0|(?m:^) *\xa0", near):
        return " There is a non-breaking space, where YAML needs a plain one."
    return ""


def _resolve(kind: Any, tag: str, pattern: str, first_characters: list[str]) -> None:
    """Has a loader or a dumper take unquoted values that match the pattern as of this tag."""
    kind.add_implicit_resolver(_TAG + tag, re.compile(rf"(?:{pattern})\Z"), first_characters)


class _TextLoader(_FastLoader):  # type: ignore[misc]
    """Reads every value but null as text, and refuses a key that is given twice."""

    yaml_implicit_resolvers: dict[str, object] = {}  # noqa: RUF012

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # A mapping is checked only once, since merging `<<` into it may well repeat a key.
        if node not in self._checked:
            _refuse_repeated_keys(node)
            self._checked.add(node)
        super().flatten_mapping(node)


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    keys: set[str] = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in keys:
                problem = f'"{key.value[:40]}" is given twice'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            keys.add(key.value)


_resolve(_TextLoader, "null", "~|null|", ["~", "n", ""])
_resolve(_TextLoader, "merge", "<<", ["<"])


class _BlockDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(_TAG + "str", data, "|" if "\n" in data else None)


_BlockDumper.add_representer(str, _BlockDumper.represent_str)


class _ComposeLoader(yaml.SafeLoader):
    """Reads every value as it is spelled, unless it is null."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


_resolve(_ComposeLoader, "null", "~|null|Null|NULL|", ["~", "n", "N", ""])
_resolve(_ComposeLoader, "merge", "<<", ["<"])


class _TypedComposeLoader(_ComposeLoader):
    """Also reads the numbers and booleans that Compose knows."""


_resolve(_TypedComposeLoader, "bool", "true|True|TRUE|false|False|FALSE", list("tTfF"))
_resolve(_TypedComposeLoader, "int", r"[-+]?(?:0[0-7]*|[1-9][0-9]{0,17})", _NUMBER_STARTS)
_resolve(_TypedComposeLoader, "float", r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+)", _NUMBER_STARTS)


class _ComposeDumper(yaml.SafeDumper):
    """Also quotes the texts that only Compose would take for numbers, such as `1e3` and `089`."""


_resolve(
    _ComposeDumper,
    "float",
    r"[-+]?(?:(?:\.[\d_]+|\d[\d_]*(?:\.[\d_]*)?)(?:[eE][-+]?[\d_]+)?|0[oOxXbB]\w+)",
    _NUMBER_STARTS,
)
