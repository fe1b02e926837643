"""A run's source of sandboxes that have an image for their root."""

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from pathlib import Path, PurePosixPath

import anyio

from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox import requirements, scratch, workspace_copy
from inspect_proctor.sandbox.compose.service import Service
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.images import overlay, prepare_image
from inspect_proctor.sandbox.images.archives import ImageArchive
from inspect_proctor.sandbox.images.cache import Image, ImageCache
from inspect_proctor.sandbox.images.docker import DockerImage
from inspect_proctor.sandbox.images.extract import BadImageError, inside, resolve
from inspect_proctor.sandbox.interface import Folders
from inspect_proctor.sandbox.namespace.factory import LAYERS, STORE, NamespaceFactory
from inspect_proctor.sandbox.namespace.sandbox import NamespaceSandbox, SandboxSpec
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.sandbox.programs.root import Root
from inspect_proctor.sandbox.worker_paths import shown_at

_SEEDS_KEPT = 32
"""A task may have an image for each sample, and a seed holds a survey of its image."""


class ImageFactory:
    def __init__(self, rules: SandboxRules, privacy: HiddenPaths, certificate: str | None) -> None:
        self._rules = rules
        self._privacy = privacy
        self._certificate = certificate
        self._store = ImageCache()
        self._host = NamespaceFactory(rules, privacy, store=self._store.folder)
        self._images: dict[Hashable, Image | ProctorError] = {}
        self._roots: dict[Hashable, tuple[Root, tuple[Path, ...]]] = {}
        self._workspaces: dict[str, Path] = {}
        self._turns: dict[Hashable, anyio.Lock] = defaultdict(lambda: anyio.Lock(fast_acquire=True))
        self._seed = lru_cache(_SEEDS_KEPT)(workspace_copy.LayeredSeed)

    async def prepare(self, service: Service) -> SandboxSpec:
        """All of this is done once, for the first trial that needs it."""
        await self._open()
        image = await self._image(service)
        service.check_idle(image.config)
        working_dir = posixpath.join("/", service.working_dir or image.config.working_dir)
        key = image.key, working_dir, service.scratch
        async with self._turns[LAYERS]:
            if key not in self._roots:
                try:
                    self._roots[key] = await anyio.to_thread.run_sync(
                        self._lay_out, image, working_dir, service.scratch
                    )
                except BadImageError as error:
                    raise InputError(f"{service.origin}: in its image, {error}.") from error
                except OSError as error:
                    raise scratch.failure(error) from error
        root, folders = self._roots[key]
        environment = prepare_image.environment(image) | dict(service.environment)
        home = resolve(self._store.root(image.key), environment["HOME"])
        lower = self._seed(folders, "/", tuple(root.mounts))
        return SandboxSpec(
            lower, root, Folders(root.workspace, home), image.account.name, environment
        )

    async def start(self, setting: SandboxSpec) -> NamespaceSandbox:
        return await self._host.start(setting)

    async def close(self) -> None:
        await self._host.close()
        self._store.close()

    async def _open(self) -> None:
        if not self._images:
            try:
                self._store.open()
            except OSError as error:
                raise MachineError(
                    f"Cannot make the cache of images: {describe(error)}. Set XDG_CACHE_HOME."
                ) from error
        await self._host.open()
        if not self._host.overlay:
            raise MachineError(
                "For an ordinary user, an image without Docker needs Linux 6.6 or newer. "
                'Set sandbox.backend = "task".'
            )

    async def _image(self, service: Service) -> Image:
        key = None if self._rules.image else (service.image, service.build), service.user
        async with self._turns[key]:
            if key not in self._images:
                waived = "git history pruned" in self._rules.waive
                mode = "keep" if waived else self._rules.git_history
                try:
                    source = await anyio.to_thread.run_sync(self._source, service)
                    image = await prepare_image.prepare(source, self._store, service.user, mode)
                    self._images[key] = image
                except ProctorError as error:  # Or each trial that waits would try again.
                    self._images[key] = error
        if isinstance(found := self._images[key], ProctorError):
            raise found
        return found

    def _source(self, service: Service) -> prepare_image.Source:
        if given := self._rules.image:
            if given.is_dir() and self._store.folder.resolve().is_relative_to(given.resolve()):
                raise InputError(f"sandbox.image: {given} holds the cache of images. Use a copy.")
            # A root that is in use has the kernel's files mounted in it.
            return ImageArchive(given, (*self._privacy.hidden_in(given), "dev", "proc", "sys"))
        omit = self._privacy.hidden_in(service.build.context) if service.build else ()
        return DockerImage(service.image, service.build, service.may_pull, tuple(omit))

    def _lay_out(
        self, image: Image, working_dir: str, volumes: Iterable[str]
    ) -> tuple[Root, tuple[Path, ...]]:
        """An image's root for this run, and the folders of its layers."""
        rules, files = self._rules, self._store.root(image.key)
        workspace = resolve(files, working_dir)
        if workspace == "/" and rules.workspace:
            workspace = resolve(files, layout.WORKSPACE)
        shown = (str(shown_at(folder)) for folder in rules.mounts)
        mounts = {resolve(files, place): place for place in shown}
        _check_places(workspace, mounts, rules)
        own = [resolve(files, place) for place in volumes]
        own = [place for place in own if not _is_in(place, ("/dev", "/proc", *mounts))]
        if rules.workspace or not inside(files, workspace).exists():
            own.append(workspace)

        top = overlay.Layer(self._new_layer(), files)
        top.add_settings(self._certificate)
        for place in (workspace, *mounts, *own):
            top.add_folder(place)
        top.finish(requirements.host_uid())
        ours = [top.folder, *([self._workspace(files, workspace)] if rules.workspace else [])]
        # Pruning may have removed some.
        writable = [
            x for x in image.writable or () if resolve(files, x) == x and inside(files, x).exists()
        ]
        root = Root(
            [*(f"{LAYERS}/{each.name}" for each in ours), f"{STORE}/{image.key}/{files.name}"],
            workspace,
            image.account.uid,
            image.account.gid,
            None if image.writable is None else _outermost([*writable, *own]),
            mounts,
        )
        return root, (*ours, files)

    def _workspace(self, files: Path, place: str) -> Path:
        """A layer with the run's copy of the workspace at a place. Images share it."""
        overlay.check_workspace(self._host.seed, inside(files, place), place)
        if place not in self._workspaces:
            layer = overlay.Layer(self._new_layer(), files)
            workspace_copy.copy(
                self._host.seed, layer.add_folder(place), (), requirements.host_uid(), "keep"
            )
            layer.finish(requirements.host_uid())
            self._workspaces[place] = layer.folder
        return self._workspaces[place]

    def _new_layer(self) -> Path:
        return self._host.layers / str(sum(1 for _ in self._host.layers.iterdir()))


def _check_places(workspace: str, mounts: dict[str, str], rules: SandboxRules) -> None:
    if rules.read_only and workspace == "/":
        raise InputError(
            "sandbox.read_only locks the working folder, and this image works in /. "
            "Give it a WORKDIR or `working_dir`, or set sandbox.workspace."
        )
    for place, folder in mounts.items():
        if _is_in(workspace, [place]) or _is_in(place, ("/dev", "/proc")):
            raise InputError(
                f"sandbox.mounts: {folder} would take the place of the image's working folder, "
                "/dev or /proc. Name a folder elsewhere."
            )


def _is_in(path: str, places: Iterable[str]) -> bool:
    return any(map(PurePosixPath(path).is_relative_to, places))


def _outermost(places: list[str]) -> list[str]:
    every = set(places)
    return sorted(x for x in every if every.isdisjoint(map(str, PurePosixPath(x).parents)))
