"""Gets an image that Docker has, can pull or can build.

The engine is needed only to export the image's files. A pinned image that is already in the cache
needs no engine at all. `archives.py` is the other source of images.
"""

import hashlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from inspect_proctor.errors import MachineError
from inspect_proctor.sandbox.compose.service import Build
from inspect_proctor.sandbox.images import pins
from inspect_proctor.sandbox.images.archives import folder_digest
from inspect_proctor.sandbox.images.cache import ImageCache
from inspect_proctor.sandbox.images.config import ImageConfig
from inspect_proctor.sandbox.images.extract import BadImageError, Unpacker
from inspect_proctor.sandbox.scratch import Scratch

_ENGINE_TIMEOUT_SECONDS = 60


class NoEngineError(MachineError):
    """The `docker` command is missing, or finds no engine."""


@dataclass
class DockerImage:
    """This image has a name or a build. Call `digest` before `unpack`."""

    image: str | None
    build: Build | None
    may_pull: bool = True
    omit: tuple[str, ...] = ()
    """These paths in the build's folder are the harness's, such as logs that every run changes."""
    _failure: NoEngineError | None = field(default=None, init=False)

    @property
    def name(self) -> str:
        if self.build:
            return f"The image of {self.build.dockerfile}"
        return f"The image {self.image}"

    def digest(self, cache: ImageCache) -> str:
        """Returns a digest of the image's layers and configuration.

        The image's id would not do, since a rebuild can change it and leave these the same.
        """
        recipe = self._pinned_recipe()
        try:
            described = json.loads(self._fetch_and_inspect())[0]
        except NoEngineError as error:
            self._failure = NoEngineError(
                f"{self.name} has to be exported, and {error}. Start Docker, or set sandbox.image "
                "to a folder or tar of it. An earlier export serves only where the image, or each "
                "base of its Dockerfile, is named by digest."
            )
            earlier_digest = cache.recall(recipe) if recipe else None
            if earlier_digest is None:
                raise self._failure from error
            return earlier_digest
        self._id, self._config = described["Id"], ImageConfig.of(described)
        content = json.dumps([described["RootFS"], self._config.model_dump()], sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()
        if recipe:
            cache.remember(recipe, digest)
        return digest

    def _pinned_recipe(self) -> str | None:
        """Returns all that decides the image, or None where a name in it may have moved."""
        recipe = repr((self.image, self.build))
        if self.build is None:
            return recipe if pins.is_digest(self.image or "") else None
        text = self.build.dockerfile.read_bytes()
        is_pinned = pins.has_pinned_inputs(text.decode(errors="replace"))
        if not is_pinned or "--no-cache" in self.build.options or not self.build.context.is_dir():
            return None
        return (
            recipe + hashlib.sha256(text).hexdigest() + folder_digest(self.build.context, self.omit)
        )

    def unpack(self, root: Path, owner: int) -> tuple[Unpacker, ImageConfig]:
        """Exports the image into `root`, and gives its files to the user `owner`."""
        if self._failure:
            raise self._failure
        unpacker = Unpacker(root, owner)
        with (
            _temporary_container(self._id) as container,
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                ["docker", "export", container], stdout=subprocess.PIPE, stderr=errors
            ) as export,
        ):
            assert export.stdout is not None
            try:
                unpacker.add_tar(export.stdout)
                export.stdout.read()
            finally:
                export.stdout.close()
                if export.wait() > 0:
                    errors.seek(0)
                    stderr = errors.read()
                    if stderr:
                        raise MachineError(f"Cannot export {self.name}: {_error_tail(stderr)}")
        return unpacker, self._config

    def _fetch_and_inspect(self) -> str:
        """Pulls or builds the image as needed, and returns what `docker image inspect` prints."""
        if self.build is None:
            assert self.image is not None, "a service has an image or a build"
            try:
                return _docker(
                    "image", "inspect", "--", self.image, seconds=_ENGINE_TIMEOUT_SECONDS
                )
            except BadImageError:
                if not self.may_pull:
                    raise BadImageError("Docker does not have it, and it is marked local") from None
            _docker("pull", "--quiet", "--", self.image)
            return _docker("image", "inspect", "--", self.image)
        build = self.build
        # Without a name, a clean-up of dangling images would take it, and its layers' cache.
        tag = f"proctor-{hashlib.sha256(repr(build).encode()).hexdigest()[:16]}"
        options = [f"--tag={tag}", f"--file={build.dockerfile}", *build.options]
        _docker("build", *options, "--", str(build.context))
        return _docker("image", "inspect", tag)


@contextmanager
def _temporary_container(image: str) -> Iterator[str]:
    """Yields the id of a container that is never started, but lets Docker flatten the layers."""
    with closing(Scratch()) as scratch:
        labels = [f"--label={name}={value}" for name, value in scratch.labels().items()]
        # A container inherits its image's labels, and the sweeper removes the images of each
        # project that our containers name. This one's would be a project of the user's.
        labels.append("--label=com.docker.compose.project=")
        container = _docker("create", *labels, "--network=none", "--entrypoint=true", image).strip()
        try:
            yield container
        finally:
            subprocess.run(["docker", "rm", "--volumes", container], capture_output=True)


def _docker(*arguments: str, seconds: float | None = None) -> str:
    """Runs a `docker` command and returns its output. A failure blames the engine or the image."""
    result = _run(arguments, seconds)
    if result.returncode == 0:
        return result.stdout.decode()
    engine = _run(("version",), _ENGINE_TIMEOUT_SECONDS)
    if engine.returncode:
        raise NoEngineError(f"Docker does not answer ({_error_tail(engine.stderr)})")
    raise BadImageError(f"`docker {arguments[0]}` failed: {_error_tail(result.stderr)}")


def _run(arguments: tuple[str, ...], seconds: float | None) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["docker", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
    except (FileNotFoundError, PermissionError):
        raise NoEngineError("the `docker` command is not installed") from None
    except subprocess.TimeoutExpired:
        raise NoEngineError("Docker does not answer") from None


def _error_tail(stderr: bytes) -> str:
    """Returns the end of Docker's error output on one line."""
    return " ".join(stderr.decode(errors="replace").split())[-600:].rstrip(".")
