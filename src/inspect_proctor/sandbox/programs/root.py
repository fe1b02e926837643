"""Mounts a container image as a sandbox's root folder.

Init is written in Python, which an image need not have. So bubblewrap starts it among the host's
programs, with the image in a folder beside them, and `entry` then makes that folder the root.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from . import kernel, layout, volume
from .stage import STAGE, VOLUME
from .volume import ROOT

_SHARED_MEMORY = f"{VOLUME}/shm"
# Init needs these to enter the image. They reach no further than the sandbox's namespaces.
_ENTRY_CAPABILITIES = ("SYS_ADMIN", "SETPCAP")
_ROOT_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL")


@dataclass
class Root:
    """Describes the image that a sandbox runs in. The harness sends it to the keeper as JSON."""

    layers: list[str]
    """These are folders of the stage, with the topmost layer first."""
    workspace: str = "/"
    uid: int = layout.UID
    gid: int = layout.UID
    writable: list[str] | None = None
    """The user may write only to these places, or anywhere if this is None."""
    mounts: dict[str, str] = field(default_factory=dict)
    """This maps places in the image to the host folders that are shown there."""
    direct: bool = False
    """With this, writes go to the one layer itself.

    It prepares an image, and is never an agent's.
    """
    enter: bool = True
    """Without this, the host's programs stay, and the image is only a folder."""

    def mount(self, owner: int | None, read_only: bool) -> dict[str, int]:
        """Mounts the layers at `ROOT`, and returns each overlay's open upper layer by its place."""
        layers = [f"{STAGE}/{layer}" for layer in self.layers]
        os.mkdir(ROOT)
        os.mkdir(_SHARED_MEMORY)
        os.chmod(_SHARED_MEMORY, 0o1777)
        volume.give_away(VOLUME, owner)
        if self.direct:
            kernel.mount(layers[0], ROOT, flags=kernel.BIND)
            return {}
        uppers = {"/": volume.overlay(layers, ROOT, owner)}
        if self.writable is not None:
            # A bind mount stays writable when the mount around it becomes read-only.
            for place in self.writable:
                kernel.mount(ROOT + place, ROOT + place, flags=kernel.BIND)
            flags = kernel.REMOUNT | kernel.BIND | kernel.READ_ONLY | volume.FLAGS
            kernel.mount("none", ROOT, flags=flags)
        if read_only:
            # The workspace gets a file system of its own, so that it can be made read-only.
            parts = [layer + self.workspace for layer in layers]
            parts = list(filter(_is_folder_without_links, parts))
            uppers[self.workspace] = volume.overlay(parts, ROOT + self.workspace, owner, "2")
        return uppers

    def arguments(self, folders: dict[str, str]) -> list[str]:
        """Returns bubblewrap's arguments for the user, the capabilities and the mounts.

        `folders` says where on the stage each of the host's folders is.
        """
        arguments = ["--uid", str(self.uid), "--gid", str(self.gid)]
        for capability in self._capabilities():
            arguments += ["--cap-add", f"CAP_{capability}"]
        for folder in (*layout.SYSTEM, "/etc"):
            if folder in folders:
                arguments += ["--ro-bind", folders[folder], folder]
        arguments += ["--bind", ROOT, layout.IMAGE]
        for place, folder in sorted(self.mounts.items()):
            arguments += ["--ro-bind", folders[folder], layout.IMAGE + place]
        top = layout.IMAGE if self.enter else ""
        arguments += ["--proc", f"{top}/proc", "--dev", f"{top}/dev"]
        arguments += ["--bind", _SHARED_MEMORY, top + layout.SHARED_MEMORY]
        return [*arguments, "--remount-ro", f"{top}/dev", "--chdir", "/"]

    def _capabilities(self) -> tuple[str, ...]:
        if not self.enter:
            return ()
        if self.uid == 0:
            return _ENTRY_CAPABILITIES + _ROOT_CAPABILITIES
        return _ENTRY_CAPABILITIES


def _is_folder_without_links(path: str) -> bool:
    """Returns whether a path is a folder with no link on the way, which could lead to the host."""
    return os.path.realpath(path) == path and os.path.isdir(path)
