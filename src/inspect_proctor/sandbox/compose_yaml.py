"""Reads and writes YAML as Compose does. To PyYAML alone, `no` is false and `1000:50` a number."""

import re
from pathlib import Path

import yaml

from inspect_proctor import inputs

MAX_BYTES = 2**20
_TAG = "tag:yaml.org,2002:"
_DIGITS = list("+-.0123456789")
_WHOLE = r"[-+]?(?:0[0-7]*|[1-9][0-9]{0,17})"
_ANY_NUMBER = r"[-+]?(?:(?:\.[\d_]+|\d[\d_]*(?:\.[\d_]*)?)(?:[eE][-+]?[\d_]+)?|0[oOxXbB]\w+)"


class _Text(yaml.SafeLoader):
    """Every value stays as it is spelled, unless it is null."""


_Text.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


class _Typed(_Text):
    pass


class _Dumper(yaml.SafeDumper):
    """Also quotes the texts that only Compose would take for numbers, such as `1e3` and `089`."""


for _kind, _name, _form, _starts in (
    (_Typed, "bool", "true|True|TRUE|false|False|FALSE", list("tTfF")),
    (_Typed, "int", _WHOLE, _DIGITS),
    (_Typed, "float", r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+)", _DIGITS),
    (_Dumper, "float", _ANY_NUMBER, _DIGITS),
):
    _kind.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_form})\Z"), _starts)


def read(file: Path, *, typed: bool) -> object:
    """Without `typed`, numbers and truth values are texts too."""
    return parse(inputs.read_text(file, MAX_BYTES, legacy=True), str(file), typed=typed)


def parse(text: str, source: str, *, typed: bool) -> object:
    return inputs.load_yaml(text, source, _Typed if typed else _Text)


def written(compose: object) -> str:
    return yaml.dump(compose, Dumper=_Dumper, sort_keys=False)
