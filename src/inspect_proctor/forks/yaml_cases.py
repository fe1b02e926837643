"""Cases in YAML. Every value is text, so that `no`, `007` and `1:30` stay as they were typed."""

import re
from pathlib import Path
from typing import Any

import yaml

from inspect_proctor.errors import InputError
from inspect_proctor.inputs import check_yaml, read_text

MAX_BYTES = 2**28
MAX_VALUES = 5_000_000
"""With every alias written out."""

_FENCE = re.compile(r"\s*+```\w*+(?=\n)")

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[str, object] = {}  # noqa: RUF012

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._seen: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Refuses a key that is given twice. Once `<<` has been merged in, one may well be."""
        keys: set[str] = set()
        for key, _ in node.value if node not in self._seen else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in keys:
                    problem = f'"{key.value[:40]}" is given twice'
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                keys.add(key.value)
        self._seen.add(node)
        super().flatten_mapping(node)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"(?:~|null|)$"), ["~", "n", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"<<$"), ["<"])


def read_yaml(path: Path) -> list[object]:
    """Each document is a case, a list of cases, or a mapping with that list under `cases`."""
    text = read_text(path, MAX_BYTES, legacy=True)
    if fence := _FENCE.match(text):  # Pasted from a chat.
        text = "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    try:
        check_yaml(text, str(path), MAX_VALUES)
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


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(cases: list[dict[str, object]]) -> str:
    """With text of several lines in blocks, to be edited."""
    return yaml.dump(cases, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
