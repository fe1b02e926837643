"""Defines the rule sets that `network.presets` can name, and recognises git and package URLs.

The package names are for `network.block_packages`. Nothing here does I/O.
"""

import re
from dataclasses import dataclass

from inspect_proctor.policy.urls import Url, loose_path


@dataclass(frozen=True)
class Preset:
    """A named set of rules that a policy can add to its own."""

    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    content_types: tuple[str, ...] = ()
    """These types apply only to the URLs that this preset allows."""


# Anyone, including an earlier agent, can write at length on these pages without being noticed.
_WIKIPEDIA_NON_ARTICLES = (
    "Talk",
    "User",
    "User_talk",
    "Draft",
    "Draft_talk",
    "Wikipedia",
    "Wikipedia_talk",
)

PRESETS = {
    "wikipedia": Preset(
        allow=("https://*.wikipedia.org/wiki/", "https://*.wikipedia.org/w/index.php?search="),
        block=tuple(f"*.wikipedia.org/wiki/{name}:" for name in _WIKIPEDIA_NON_ARTICLES),
        content_types=("text/html",),
    ),
    "pypi": Preset(
        allow=("https://pypi.org/simple/", "https://files.pythonhosted.org/packages/"),
        content_types=(
            "text/html",
            "text/plain",
            "application/vnd.pypi.simple.*",
            "*/octet-stream",
            "application/zip",
            "application/gzip",
            "application/x-gzip",
            "application/x-tar",
        ),
    ),
    "git": Preset(),
}

GIT_CONTENT_TYPES = ("application/x-git-upload-pack-*",)

_PACKAGE_PAGE = re.compile(r"/(?:\+?simple|pypi|project|p|source/\w)/([^/]+)")
_PACKAGE_FILE = re.compile(r"/([^/]+?)-v?\d[^/]*\.(?:whl|tar|tgz|zip|egg)(?:\.\w+){0,2}/?$")


def is_git_fetch(url: Url) -> bool:
    """Returns whether a URL is one that `git clone` or `git fetch` requests."""
    return url.path.endswith("/git-upload-pack") or url.query == "service=git-upload-pack"


def normalize_package_name(name: str) -> str:
    """Returns a package's name in the form in which Python's package indexes compare names."""
    return re.sub(r"[-_.]+", "-", name).lower()


def packages_in(url: Url) -> set[str]:
    """Returns the Python packages whose index page or release the URL may be, on any host."""
    path = loose_path(url.path).lower()
    names = set(_PACKAGE_PAGE.findall(path))
    file = path.rstrip("/").rpartition("/")[2][:300]
    if _PACKAGE_FILE.match(f"/{file}"):
        # A name may hold a dash and a digit too, so each such place may be the version's start.
        names |= {file[: found.start()] for found in re.finditer(r"-v?\d", file)}
    return set(map(normalize_package_name, names))
