"""Decides whether an image's name or Dockerfile can stand for only one image.

A tag can move, and only Docker knows where to. A digest cannot. So `docker.py` uses a cached image
without an engine only if it is pinned by digest.
"""

import re

_DIGEST = re.compile(r"(?:[^$\s]+@)?sha256:[0-9a-f]{64}")
_FROM = re.compile(r"(?im)^[ \t]*FROM[ \t]+(?:--\S+[ \t]+)*(\S+)(?:[ \t]+AS[ \t]+(\S+))?")
_COPIED_FROM = re.compile(r"(?i)(?:--|[,=])from=[\"']?([^\s,\"']+)")
"""This finds the image in `COPY --from=IMAGE` and `RUN --mount=type=bind,from=IMAGE`."""
_DOWNLOAD = re.compile(r"(?im)^[ \t]*ADD[ \t](?!.*--checksum=).*(?:://|git@|\$)")


def is_digest(image: str) -> bool:
    return _DIGEST.fullmatch(image) is not None


def has_pinned_inputs(dockerfile: str) -> bool:
    """Returns whether a build takes nothing from outside that Docker would look up again."""
    without_comments = re.sub(r"(?m)^[ \t]*#.*\n", "", dockerfile)
    # A backslash at the end of a line continues the instruction.
    text = re.sub(r"\\[ \t]*\r?\n", " ", without_comments)
    bases = _FROM.findall(text)
    stages = {"scratch"}
    for base, stage in bases:
        if not (is_digest(base) or base.lower() in stages):
            return False
        stages.add(stage.lower())
    for source in _COPIED_FROM.findall(text):
        if not (is_digest(source) or source.isdigit() or source.lower() in stages):
            return False
    return bool(bases) and not _DOWNLOAD.search(text)
