"""An image that Docker has, can pull or can build. The engine is needed only to export it."""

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
from inspect_proctor.sandbox.images.archives import stamp
from inspect_proctor.sandbox.images.cache import ImageCache
from inspect_proctor.sandbox.images.config import ImageConfig
from inspect_proctor.sandbox.images.extract import BadImageError, Unpacker
from inspect_proctor.sandbox.scratch import Scratch

_ANSWER_SECONDS = 60


class NoEngineError(MachineError):
    """The `docker` command is missing, or finds no engine."""


@dataclass
class DockerImage:
    image: str | None
    build: Build | None
    may_pull: bool = True
    omit: tuple[str, ...] = ()
    """What is the harness's in the build's folder, such as logs that change with every run."""
    _failure: NoEngineError | None = field(default=None, init=False)

    @property
    def name(self) -> str:
        return f"The image of {self.build.dockerfile}" if self.build else f"The image {self.image}"

    def digest(self, store: ImageCache) -> str:
        """Of its layers and configuration. A rebuild can change an image's id, and not these."""
        recipe = self._pinned_recipe()
        try:
            described = json.loads(self._describe())[0]
        except NoEngineError as error:
            self._failure = NoEngineError(
                f"{self.name} has to be exported, and {error}. Start Docker, or set sandbox.image "
                "to a folder or tar of it. An earlier export serves only where the image, or each "
                "base of its Dockerfile, is named by digest."
            )
            known = store.recall(recipe) if recipe else None
            if known is None:
                raise self._failure from error
            return known
        self._id, self._config = described["Id"], ImageConfig.of(described)
        content = json.dumps([described["RootFS"], self._config.model_dump()], sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()
        if recipe:
            store.remember(recipe, digest)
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
        return recipe + hashlib.sha256(text).hexdigest() + stamp(self.build.context, self.omit)

    def unpack(self, root: Path, owner: int) -> tuple[Unpacker, ImageConfig]:
        if self._failure:
            raise self._failure
        unpacker = Unpacker(root, owner)
        with (
            _container_of(self._id) as container,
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
                if export.wait() > 0 and errors.seek(0) == 0 and (said := errors.read()):
                    raise MachineError(f"Cannot export {self.name}: {_last(said)}")
        return unpacker, self._config

    def _describe(self) -> str:
        if self.build is None:
            assert self.image is not None, "a service has an image or a build"
            try:
                return _docker("image", "inspect", "--", self.image, seconds=_ANSWER_SECONDS)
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
def _container_of(image: str) -> Iterator[str]:
    """It is never started. It is only Docker's way to flatten the layers."""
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
    done = _run(arguments, seconds)
    if done.returncode == 0:
        return done.stdout.decode()
    if (engine := _run(("version",), _ANSWER_SECONDS)).returncode:
        raise NoEngineError(f"Docker does not answer ({_last(engine.stderr)})")
    raise BadImageError(f"`docker {arguments[0]}` failed: {_last(done.stderr)}")


def _run(arguments: tuple[str, ...], seconds: float | None) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["docker", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
    except (FileNotFoundError, PermissionError):
        raise NoEngineError("the `docker` command is not installed") from None
    except subprocess.TimeoutExpired:
        raise NoEngineError("Docker does not answer") from None


def _last(said: bytes) -> str:
    return " ".join(said.decode(errors="replace").split())[-600:].rstrip(".")
