"""Makes a run's namespace sandboxes that have a container image as their root.

`ImageFactory.prepare` turns a task's service into a `SandboxSpec`: it gets the image from the
cache, and lays the run's own files over it. `NamespaceFactory` then starts the sandboxes.
"""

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
    """Prepares each image of a run once, and starts sandboxes from it."""

    def __init__(
        self, rules: SandboxRules, hidden_paths: HiddenPaths, certificate: str | None
    ) -> None:
        self._rules = rules
        self._hidden_paths = hidden_paths
        self._certificate = certificate
        self._cache = ImageCache()
        self._namespaces = NamespaceFactory(rules, hidden_paths, store=self._cache.folder)
        self._images: dict[Hashable, Image | ProctorError] = {}
        self._roots: dict[Hashable, tuple[Root, tuple[Path, ...]]] = {}
        self._workspace_layers: dict[str, Path] = {}
        self._locks: dict[Hashable, anyio.Lock] = defaultdict(lambda: anyio.Lock(fast_acquire=True))
        self._cached_seed = lru_cache(_SEEDS_KEPT)(workspace_copy.LayeredSeed)

    async def prepare(self, service: Service) -> SandboxSpec:
        """Returns the spec of a service's sandboxes. Only the first trial waits for the work."""
        await self._open()
        image = await self._image(service)
        service.check_idle(image.config)
        working_dir = posixpath.join("/", service.working_dir or image.config.working_dir)
        key = image.key, working_dir, service.scratch
        async with self._locks[LAYERS]:
            if key not in self._roots:
                try:
                    self._roots[key] = await anyio.to_thread.run_sync(
                        self._build_root, image, working_dir, service.scratch
                    )
                except BadImageError as error:
                    raise InputError(f"{service.origin}: in its image, {error}.") from error
                except OSError as error:
                    raise scratch.failure(error) from error
        root, folders = self._roots[key]
        environment = prepare_image.environment(image) | dict(service.environment)
        home = resolve(self._cache.root(image.key), environment["HOME"])
        seed = self._cached_seed(folders, "/", tuple(root.mounts))
        return SandboxSpec(
            seed, root, Folders(root.workspace, home), image.account.name, environment
        )

    async def start(self, spec: SandboxSpec) -> NamespaceSandbox:
        return await self._namespaces.start(spec)

    async def close(self) -> None:
        await self._namespaces.close()
        self._cache.close()

    async def _open(self) -> None:
        if not self._images:
            try:
                self._cache.open()
            except OSError as error:
                raise MachineError(
                    f"Cannot make the cache of images: {describe(error)}. Set XDG_CACHE_HOME."
                ) from error
        await self._namespaces.open()
        if not self._namespaces.overlay:
            raise MachineError(
                "For an ordinary user, an image without Docker needs Linux 6.6 or newer. "
                'Set sandbox.backend = "task".'
            )

    async def _image(self, service: Service) -> Image:
        """Returns a service's prepared image, or raises the error that its first trial met."""
        # `sandbox.image` takes the place of every service's own image.
        named_image = None if self._rules.image else (service.image, service.build)
        key = named_image, service.user
        async with self._locks[key]:
            if key not in self._images:
                waived = "git history pruned" in self._rules.waive
                mode = "keep" if waived else self._rules.git_history
                try:
                    source = await anyio.to_thread.run_sync(self._source, service)
                    image = await prepare_image.prepare(source, self._cache, service.user, mode)
                    self._images[key] = image
                except ProctorError as error:  # Or each trial that waits would try again.
                    self._images[key] = error
        found = self._images[key]
        if isinstance(found, ProctorError):
            raise found
        return found

    def _source(self, service: Service) -> prepare_image.Source:
        """Returns where the image comes from: the policy's folder or tar file, or else Docker."""
        given = self._rules.image
        if given:
            if given.is_dir() and self._cache.folder.resolve().is_relative_to(given.resolve()):
                raise InputError(f"sandbox.image: {given} holds the cache of images. Use a copy.")
            # A root that is in use has the kernel's files mounted in it.
            return ImageArchive(given, (*self._hidden_paths.hidden_in(given), "dev", "proc", "sys"))
        omit = self._hidden_paths.hidden_in(service.build.context) if service.build else ()
        return DockerImage(service.image, service.build, service.may_pull, tuple(omit))

    def _build_root(
        self, image: Image, working_dir: str, volumes: Iterable[str]
    ) -> tuple[Root, tuple[Path, ...]]:
        """Returns an image's root for this run, and the folders of its layers, topmost first."""
        rules = self._rules
        image_root = self._cache.root(image.key)
        workspace = resolve(image_root, working_dir)
        if workspace == "/" and rules.workspace:
            workspace = resolve(image_root, layout.WORKSPACE)
        shown = (str(shown_at(folder)) for folder in rules.mounts)
        mounts = {resolve(image_root, place): place for place in shown}
        _check_places(workspace, mounts, rules)

        # The trial may write to these, whatever the image says of its user.
        own_folders = [resolve(image_root, place) for place in volumes]
        own_folders = [
            place for place in own_folders if not _is_in(place, ("/dev", "/proc", *mounts))
        ]
        if rules.workspace or not inside(image_root, workspace).exists():
            own_folders.append(workspace)

        top_layer = overlay.Layer(self._next_layer_path(), image_root)
        top_layer.add_settings(self._certificate)
        for place in (workspace, *mounts, *own_folders):
            top_layer.add_folder(place)
        top_layer.finish(requirements.host_uid())
        run_layers = [top_layer.folder]
        if rules.workspace:
            run_layers.append(self._workspace_layer(image_root, workspace))

        writable = None
        if image.writable is not None:
            # Pruning may have removed some.
            remaining = [path for path in image.writable if _exists_without_links(image_root, path)]
            writable = _outermost([*remaining, *own_folders])
        layers = [f"{LAYERS}/{layer.name}" for layer in run_layers]
        layers.append(f"{STORE}/{image.key}/{image_root.name}")
        root = Root(layers, workspace, image.account.uid, image.account.gid, writable, mounts)
        return root, (*run_layers, image_root)

    def _workspace_layer(self, image_root: Path, place: str) -> Path:
        """Returns a layer that has the run's copy of the workspace at `place`. Images share it."""
        overlay.check_workspace(self._namespaces.seed, inside(image_root, place), place)
        if place not in self._workspace_layers:
            layer = overlay.Layer(self._next_layer_path(), image_root)
            workspace_copy.copy(
                self._namespaces.seed, layer.add_folder(place), (), requirements.host_uid(), "keep"
            )
            layer.finish(requirements.host_uid())
            self._workspace_layers[place] = layer.folder
        return self._workspace_layers[place]

    def _next_layer_path(self) -> Path:
        return self._namespaces.layers / str(sum(1 for _ in self._namespaces.layers.iterdir()))


def _check_places(workspace: str, mounts: dict[str, str], rules: SandboxRules) -> None:
    """Raises `InputError` if the policy's read-only paths or mounts do not fit the image."""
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


def _exists_without_links(image_root: Path, path: str) -> bool:
    return resolve(image_root, path) == path and inside(image_root, path).exists()


def _outermost(places: list[str]) -> list[str]:
    """Returns the paths that are not inside another of them, in order."""
    unique = set(places)
    outermost = []
    for place in sorted(unique):
        parents = map(str, PurePosixPath(place).parents)
        if unique.isdisjoint(parents):
            outermost.append(place)
    return outermost
