"""Makes an image ready for sandboxes, once for all trials and all later runs.

It unpacks the image into the cache, fits it to its user, and prunes its git history.
"""

import errno
from pathlib import Path

import anyio

from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox import git_history, requirements, workspace_copy
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.images import users
from inspect_proctor.sandbox.images.archives import ImageArchive, is_root
from inspect_proctor.sandbox.images.cache import Image, ImageCache
from inspect_proctor.sandbox.images.docker import DockerImage
from inspect_proctor.sandbox.images.extract import BadImageError, inside
from inspect_proctor.sandbox.namespace.factory import STORE, NamespaceFactory
from inspect_proctor.sandbox.namespace.sandbox import SandboxSpec
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.sandbox.programs.root import Root

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
"""Docker gives this path to an image that sets none."""
_INPUT_ERRNOS = (errno.ENAMETOOLONG, errno.EACCES, errno.ENOENT, errno.EMLINK, None)

Source = ImageArchive | DockerImage


async def prepare(source: Source, cache: ImageCache, user: str, history_mode: str) -> Image:
    """Returns the image from the cache, after preparing it if it is not there.

    `user` is the service's user, which takes the place of the image's own.
    """
    try:
        digest = await anyio.to_thread.run_sync(source.digest, cache)
        key = cache.key(digest, user, history_mode, requirements.host_uid())
        async with cache.claim(key):
            image = cache.find(key)
            if image is None:
                await anyio.to_thread.run_sync(cache.evict)
                image = await anyio.to_thread.run_sync(_unpack, source, cache, key, user)
                await _prune_git_history(image, cache, history_mode)
                cache.keep(image)
            return image
    except BadImageError as error:
        raise InputError(f"{source.name} cannot be used: {error}.") from error
    except OSError as error:
        error_type = InputError if error.errno in _INPUT_ERRNOS else MachineError
        raise error_type(f"{source.name} cannot be unpacked: {describe(error)[-400:]}.") from error


def environment(image: Image) -> dict[str, str]:
    """Returns the variables that the image sets, over those that Docker gives every container."""
    variables = {"PATH": PATH, "HOSTNAME": layout.HOSTNAME, "HOME": image.account.home}
    for assignment in image.config.environment:
        name, _, value = assignment.partition("=")
        if name:
            variables[name] = value
    return variables


def _unpack(source: Source, cache: ImageCache, key: str, user: str) -> Image:
    root = cache.root(key)
    unpacker, config = source.unpack(root, requirements.host_uid())
    if not is_root(root):
        names = ", ".join(repr(path.name) for path in sorted(root.iterdir())[:5])
        raise BadImageError(f"it has no /bin or /usr. At its top is {names or 'nothing'}")
    unpacker.finish()
    account = users.find(root, user or config.user)
    writable = users.confine(unpacker, account)
    return Image(key=key, config=config, account=account, writable=writable)


async def _prune_git_history(image: Image, cache: ImageCache, mode: str) -> None:
    """Prunes each git repository in the image.

    Git runs in a sandbox, since a repository's links and settings could lead it anywhere on the
    host. The image's own git is used if it has one, and otherwise the host's.
    """
    folder = cache.root(image.key)
    if mode == "keep" or not await anyio.to_thread.run_sync(_has_repository, folder):
        return
    path = f"{PATH}:{environment(image)['PATH']}"
    has_git = any(inside(folder, f"{place}/git").is_file() for place in path.split(":"))
    root = Root([f"{STORE}/{image.key}/{folder.name}"], direct=True, enter=has_git)
    spec = SandboxSpec(
        workspace_copy.LayeredSeed([], "/"), root, environment={"PATH": path if has_git else PATH}
    )
    # The trials' limits are for agents, and may be too tight for this.
    rules = SandboxRules(memory=2**40)
    async with NamespaceFactory(rules, HiddenPaths([]), store=cache.folder) as factory:
        sandbox = await factory.start(spec)
        try:
            await git_history.prune_changes(sandbox, mode)
        except git_history.PruningError as error:
            mount_point = "/" if has_git else f"{layout.IMAGE}/"
            if not error.repository.startswith(mount_point):
                raise
            path = error.repository.removeprefix(mount_point)
            raise git_history.PruningError(f"the image's /{path}", error.cause) from error
        finally:
            await sandbox.close()


def _has_repository(folder: Path) -> bool:
    return any(git_history.repositories_in(folder))
