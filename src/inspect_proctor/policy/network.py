"""Defines the keys of a policy's `[network]` section, which the gateway applies.

Each key's docstring becomes its row in the tables of `docs/policy.md`.
"""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from inspect_proctor.credentials import with_urls_masked
from inspect_proctor.files.toml import QuotedValueError
from inspect_proctor.policy import url_rules, urls
from inspect_proctor.policy.field_types import (
    Amount,
    HostPath,
    Listed,
    Section,
    Size,
    Text,
    Texts,
    Word,
)

Preset = Annotated[Literal["wikipedia", "pypi", "git"], Word]


class NetworkRules(Section):
    """Says what may be reached through the gateway, and by whom."""

    allow: Annotated[Texts, Field(max_length=10_000)] = ()
    """Rules for what may be reached. With none and no preset, there is no network."""
    block: Annotated[Texts, Field(max_length=10_000)] = ()
    """Rules for what may not be reached, even where another rule allows it."""
    presets: Annotated[tuple[Preset, ...], Listed] = ()
    """Ready-made rules: `"wikipedia"`, `"pypi"`, `"git"`."""
    block_packages: Texts = ()
    """Python packages of which no release may be fetched."""
    site_search: bool = True
    """Allow URLs that search a site, and so may leave a page behind."""
    content_types: Texts = ("text/html", "text/plain")
    """The content types that a response may have. `*` is a wildcard."""
    methods: Texts = ("GET", "HEAD")
    """The methods that a rule allows if it names none."""
    shell: bool = False
    """Give the network to code in the sandbox, and not only to the web tools."""
    size: Size = 64 * 2**20
    """The largest size of one request or response."""
    unpacked_size: Size = 256 * 2**20
    """The largest size of one response, with its compression and archives undone."""
    timeout: Amount = 60
    """Seconds for one request, and seconds of CPU time to check its response."""
    proxy: Text | None = None
    """An upstream proxy's URL, or `"env"` for the usual variables, which may hold a password."""
    ca_file: HostPath | None = None
    """More authorities to trust for sites' certificates."""
    record: HostPath | None = None
    """A WARC file to add responses to."""
    replay: HostPath | None = None
    """A WARC file to answer from, with no network."""

    @property
    def is_open(self) -> bool:
        """Returns whether anything at all may be reached."""
        return bool(self.allow or set(self.presets) - {"git"})

    @field_validator("allow", "block")
    @classmethod
    def _check_rules(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        for rule in rules:
            try:
                url_rules.parse(rule)
            except ValueError as error:
                raise QuotedValueError(
                    f'has "{with_urls_masked(rule)[:100]}", which {error}'
                ) from None
        return rules

    @field_validator("methods")
    @classmethod
    def _check_methods(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        methods = tuple(method.upper() for method in methods)
        for method in methods:
            if method not in url_rules.METHODS:
                raise QuotedValueError(
                    f'has "{method}". Choose from {", ".join(url_rules.METHODS)}'
                )
        return methods

    @field_validator("content_types")
    @classmethod
    def _check_content_types(cls, types: tuple[str, ...]) -> tuple[str, ...]:
        types = tuple(name.partition(";")[0].strip().lower() for name in types)
        for name in types:
            if not re.fullmatch(r"\*|[\w*.+-]+/[\w*.+-]+", name):
                raise QuotedValueError(
                    f'has "{name}". Write a type such as "text/html" or "image/*"'
                )
        return types

    @field_validator("block_packages")
    @classmethod
    def _check_package_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not re.fullmatch(r"[A-Za-z0-9._-]+", name):
                raise QuotedValueError(f'has "{name}". Give a name alone: every version is blocked')
        return names

    @field_validator("proxy")
    @classmethod
    def _check_proxy(cls, proxy: str | None) -> str | None:
        if proxy is None:
            return None
        if proxy.lower() == "env":
            return "env"
        if "@" in proxy:
            raise ValueError(
                'holds a password, and logs keep the policy. Use "env", and set HTTPS_PROXY'
            )
        if "://" not in proxy:
            proxy = f"http://{proxy}"
        return str(urls.parse(proxy))

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if self.record and self.replay:
            raise ValueError("sets both record and replay. Record one run, and replay later ones")
        for key in ("shell", "record", "replay", "presets"):
            if getattr(self, key) and not self.is_open:
                raise ValueError(f"sets {key}, but allows no host. Add allow = [...]")
        return self
