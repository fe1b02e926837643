"""The frame of every HTML page: one file that loads nothing, and in which text stays text."""

import base64
import hashlib
import json
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from inspect_proctor.terminal.escape import counted, printable

_FOLDER = "templates"


def render(
    template: str, *, styles: tuple[str, ...] = (), scripts: tuple[str, ...] = (), **values: object
) -> str:
    """A template that extends `frame.html`. `styles` and `scripts` are files beside it.

    The page's policy names the hashes of its stylesheet and script, so a browser runs nothing
    else: no other script, no `style` attribute and no request.
    """
    style = "\n".join(map(_asset, ("page.css", *styles)))
    script = "\n".join(map(_asset, scripts))
    rules = ["default-src 'none'", "base-uri 'none'", "form-action 'none'", "img-src data:"]
    rules.append(f"style-src {_hash(style)}")
    if script:
        rules += [f"script-src {_hash(script)}", "require-trusted-types-for 'script'"]
    frame = {
        "policy": "; ".join(rules),
        "style": Markup(style),
        "script": Markup(script),
        "version": version("inspect-proctor"),
    }
    return _environment().get_template(template).render(frame=frame, **values)


def embedded(value: object) -> Markup:
    """JSON for a `<script type="application/json">`, which no text in it can end."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    # Half a surrogate pair cannot be written as UTF-8, and its escape is valid JSON.
    return Markup(text.replace("<", "\\u003c").encode(errors="backslashreplace").decode())


def place(value: float, low: float, high: float) -> str:
    """Where a value lies on an axis, as an SVG length."""
    share = (value - low) / (high - low) if high > low else 0.5
    return f"{min(max(share, 0), 1):.3%}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, _FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "embedded": embedded,
        "number": "{:,}".format,
        "place": place,
        "printable": printable,
    }
    return environment


def _asset(name: str) -> str:
    return files(__package__).joinpath(_FOLDER, name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
