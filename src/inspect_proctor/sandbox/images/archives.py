"""An image that is given as a folder or tar: a plain root, or layers with a configuration."""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inspect_proctor.sandbox import workspace_copy
from inspect_proctor.sandbox.images.cache import ImageCache
from inspect_proctor.sandbox.images.config import ImageConfig, architecture
from inspect_proctor.sandbox.images.extract import BadImageError, Unpacker, inside
from inspect_proctor.sandbox.programs import files

_MAX_JSON = 16 * 2**20
_MAX_INDEXES = 4
_MAX_LAYERS = 1000


@dataclass(frozen=True)
class ImageArchive:
    path: Path
    omit: tuple[str, ...] = ()
    """What is the harness's, in a folder."""

    @property
    def name(self) -> str:
        return f"sandbox.image ({self.path})"

    def digest(self, store: ImageCache) -> str:
        if self.path.is_dir():
            return stamp(self.path, self.omit)
        if not self.path.is_file():
            raise BadImageError("there is no such file or folder")
        # To read gigabytes again for each run would cost more than the run's sandboxes do.
        state = f"{self.path.resolve()} {_state(self.path.stat())}"
        if (known := store.recall(state)) is None:
            with self.path.open("rb") as file:
                known = hashlib.file_digest(file, "sha256").hexdigest()
            store.remember(state, known)
        return known

    def unpack(self, root: Path, owner: int) -> tuple[Unpacker, ImageConfig]:
        if self.path.is_dir() and _has_layers(self.path):
            return _stack(self.path, root, owner)
        if self.path.is_dir():
            unpacker = Unpacker(root, owner)
            unpacker.add_folder(self.path, self.omit)
            return unpacker, ImageConfig()
        packed = self.path.stat().st_size
        unpacker = Unpacker(root, owner, packed)
        with self.path.open("rb") as file:
            unpacker.add_tar(file)
        if not _has_layers(root):
            return unpacker, ImageConfig()
        parts = root.rename(root.with_name("parts"))
        stacked = _stack(parts, root, owner, packed)
        files.remove(str(parts))
        return stacked


def stamp(folder: Path, omit: Collection[str]) -> str:
    """Changes when anything in a folder does, and reads no file."""
    digest = hashlib.sha256(os.fsencode(folder.resolve()))
    for path, entry in workspace_copy.walk(folder, set(omit)):
        status = entry.stat(follow_symlinks=False)
        # A folder's times also follow what is left out.
        state = str(status.st_mode) if entry.is_dir(follow_symlinks=False) else _state(status)
        digest.update(os.fsencode(f"{path}\0{state}\0"))
    return digest.hexdigest()


def _state(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def is_root(folder: Path) -> bool:
    return any(inside(folder, name).is_dir() for name in ("bin", "usr"))


def _has_layers(folder: Path) -> bool:
    lists = ("manifest.json", "index.json")
    return not is_root(folder) and any(inside(folder, name).is_file() for name in lists)


def _stack(folder: Path, root: Path, owner: int, packed: int = 0) -> tuple[Unpacker, ImageConfig]:
    """`packed` is the size of the archive that the folder came from, if it came from one."""
    try:
        saved = inside(folder, "manifest.json").is_file()
        description, layers = _saved(folder) if saved else _indexed(folder)
        config = ImageConfig.of(_read(folder, description))
        if len(layers) > _MAX_LAYERS:
            raise BadImageError(f"it has over {_MAX_LAYERS:,} layers")
        parts = [_part(folder, layer) for layer in layers]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise BadImageError("its manifest is not one of `docker save` or of OCI") from error
    unpacker = Unpacker(root, owner, packed or sum(part.stat().st_size for part in set(parts)))
    for part in parts:
        with part.open("rb") as file:
            unpacker.add_tar(file, layer=True)
    return unpacker, config


def _saved(folder: Path) -> tuple[str, list[str]]:
    """The names of the configuration and of the layers, in what `docker save` writes."""
    image = _only(_read(folder, "manifest.json"))
    return image["Config"], image["Layers"]


def _indexed(folder: Path) -> tuple[str, list[str]]:
    """The same, in an OCI layout."""
    manifest = _read(folder, "index.json")
    for _ in range(_MAX_INDEXES):
        if "manifests" not in manifest:
            break
        ours = {
            _blob(each)
            for each in manifest["manifests"]
            if each.get("platform", {}).get("architecture", architecture()) == architecture()
        }
        manifest = _read(folder, _only(list(ours)))
    return _blob(manifest["config"]), [_blob(layer) for layer in manifest["layers"]]


def _only(images: list[Any]) -> Any:
    if not isinstance(images, list):
        raise TypeError
    if len(images) != 1:
        raise BadImageError(f"it holds {len(images)} images for this machine. Save one alone")
    return images[0]


def _blob(descriptor: dict[str, str]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _part(folder: Path, name: str) -> Path:
    if not (file := inside(folder, name)).is_file():
        raise BadImageError(f"its manifest names {name!r}, which is not in it")
    return file


def _read(folder: Path, name: str) -> Any:
    with _part(folder, name).open("rb") as file:
        try:
            return json.loads(file.read(_MAX_JSON))
        except (ValueError, RecursionError) as error:
            raise BadImageError(f"{name!r} in it is not JSON") from error
