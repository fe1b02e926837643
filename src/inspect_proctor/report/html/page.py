"""Renders every HTML page as one file that loads nothing, and in which text stays text."""

import base64
import hashlib
import json
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.plurals import counted

_TEMPLATE_FOLDER = "templates"


def render(
    template: str, *, styles: tuple[str, ...] = (), scripts: tuple[str, ...] = (), **values: object
) -> str:
    """Renders a template that extends `frame.html`. `styles` and `scripts` are files beside it.

    The page's Content-Security-Policy names the hashes of its stylesheet and script, so a browser
    allows nothing else: no other script, no `style` attribute and no request.
    """
    style = "\n".join(map(_read_asset, ("page.css", *styles)))
    script = "\n".join(map(_read_asset, scripts))
    directives = ["default-src 'none'", "base-uri 'none'", "form-action 'none'", "img-src data:"]
    directives.append(f"style-src {_hash_source(style)}")
    if script:
        directives += [f"script-src {_hash_source(script)}", "require-trusted-types-for 'script'"]
    frame = {
        "policy": "; ".join(directives),
        "style": Markup(style),
        "script": Markup(script),
        "version": version("inspect-proctor"),
    }
    return _environment().get_template(template).render(frame=frame, **values)


def embed_json(value: object) -> Markup:
    """Returns JSON for a `<script type="application/json">`, such that no text can end the tag."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    # Half a surrogate pair cannot be written as UTF-8, and its escape is valid JSON.
    return Markup(text.replace("<", "\\u003c").encode(errors="backslashreplace").decode())


def _axis_position(value: float, low: float, high: float) -> str:
    """Returns where a value lies on an axis, as an SVG length."""
    share = (value - low) / (high - low) if high > low else 0.5
    return f"{min(max(share, 0), 1):.3%}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, _TEMPLATE_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "embedded": embed_json,
        "number": "{:,}".format,
        "place": _axis_position,
        "printable": printable,
    }
    return environment


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(_TEMPLATE_FOLDER, name).read_text("utf-8")


def _hash_source(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
