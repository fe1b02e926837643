"""Cases in YAML. Every value is text, so that `no`, `007` and `1:30` stay as they were typed."""

import re
from pathlib import Path
from typing import Any

import yaml

from inspect_proctor.errors import InputError
from inspect_proctor.inputs import read_text

MAX_CHARACTERS = 2**28
"""With every alias written out."""
MAX_VALUES = 5_000_000
MAX_DEPTH = 100

_FENCE = re.compile(r"\s*+```\w*+(?=\n)")

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[str, object] = {}  # noqa: RUF012


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"(?:~|null|)$"), ["~", "n", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"<<$"), ["<"])


def read_yaml(path: Path) -> list[object]:
    """Each document is a case, a list of cases, or a mapping with that list under `cases`."""
    text = read_text(path, MAX_CHARACTERS, legacy=True)
    if fence := _FENCE.match(text):  # Pasted from a chat.
        text = "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    try:
        _check(text)
        documents = list(yaml.load_all(text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}.{_hint(text, line)}") from None
    # The loader lets out whatever a tag's constructor raises, as for `!!int x`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())[:300]}.") from None
    items: list[object] = []
    for document in filter(None, documents):
        inner = document.get("cases", document) if isinstance(document, dict) else document
        items += inner if isinstance(inner, list) else [inner]
    return items


def _hint(text: str, line: int) -> str:
    """The loader may stop a line after what cannot be seen."""
    near = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
    if re.search(r"(?m)^[ -]*\t", near):
        return " YAML is indented with spaces, and there is a tab."
    if re.search(r"[:-]\xa0|(?m:^) *\xa0", near):
        return " There is a non-breaking space, where YAML needs a plain one."
    return ""


def _check(text: str) -> None:
    """Refuses what loading would lose or choke on: a key twice, deep nesting, alias bombs."""
    weight = MAX_CHARACTERS // MAX_VALUES
    size = 0
    anchors: dict[str, int] = {}
    open_: list[tuple[Any, int, list[object], set[object]]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.NodeEvent) and open_:
            parent, _, children, keys = open_[-1]
            if isinstance(parent, yaml.MappingStartEvent) and len(children) % 2 == 0:
                key = getattr(event, "value", event)
                if key in keys:
                    raise _refusal(f'"{str(key)[:40]}" is given twice', event)
                keys.add(key)
            children.append(None)
        if isinstance(event, yaml.CollectionStartEvent):
            open_.append((event, size, [], set()))
            size += weight
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before, _, _ = open_.pop()
            anchors[start.anchor] = size - before
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor or ""] = max(len(event.value), weight)
            size += anchors[event.anchor or ""]
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _refusal(f'the alias "{event.anchor}" stands for nothing above it', event)
            size += anchors[event.anchor]
        if len(open_) > MAX_DEPTH:
            raise _refusal(f"nested over {MAX_DEPTH} deep", event)
        if size > MAX_CHARACTERS:
            raise _refusal("with its aliases written out, the file is over 256MiB", event)


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(cases: list[dict[str, object]]) -> str:
    """With text of several lines in blocks, to be edited."""
    return yaml.dump(cases, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
