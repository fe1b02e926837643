"""Whether an image's name or Dockerfile can stand for only one image. Pure.

A tag can move, and only Docker knows where to. A digest cannot.
"""

import re

_DIGEST = re.compile(r"(?:[^$\s]+@)?sha256:[0-9a-f]{64}")
_FROM = re.compile(r"(?im)^[ \t]*FROM[ \t]+(?:--\S+[ \t]+)*(\S+)(?:[ \t]+AS[ \t]+(\S+))?")
_BORROWED = re.compile(r"(?i)(?:--|[,=])from=[\"']?([^\s,\"']+)")
"""As in `COPY --from=IMAGE` and `RUN --mount=type=bind,from=IMAGE`."""
_DOWNLOAD = re.compile(r"(?im)^[ \t]*ADD[ \t](?!.*--checksum=).*(?:://|git@|\$)")


def is_digest(image: str) -> bool:
    return _DIGEST.fullmatch(image) is not None


def has_pinned_inputs(dockerfile: str) -> bool:
    """Whether a build takes nothing from outside its folder that Docker would look up again."""
    text = re.sub(r"\\[ \t]*\r?\n", " ", re.sub(r"(?m)^[ \t]*#.*\n", "", dockerfile))
    bases = _FROM.findall(text)
    stages = {"scratch"}
    for base, stage in bases:
        if not (is_digest(base) or base.lower() in stages):
            return False
        stages.add(stage.lower())
    for source in _BORROWED.findall(text):
        if not (is_digest(source) or source.isdigit() or source.lower() in stages):
            return False
    return bool(bases) and not _DOWNLOAD.search(text)
