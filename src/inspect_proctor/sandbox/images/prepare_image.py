"""Makes an image ready for sandboxes, once for all trials and all later runs."""

import errno
from pathlib import Path

import anyio

from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox import git_history as history
from inspect_proctor.sandbox import requirements, workspace_copy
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
"""Docker's, for an image that sets none."""
_FAULTS_OF_INPUT = (errno.ENAMETOOLONG, errno.EACCES, errno.ENOENT, errno.EMLINK, None)

Source = ImageArchive | DockerImage


async def prepare(source: Source, store: ImageCache, user: str, git_history: str) -> Image:
    """`user` is the service's, which takes the place of the image's own."""
    try:
        digest = await anyio.to_thread.run_sync(source.digest, store)
        key = store.key(digest, user, git_history, requirements.host_uid())
        async with store.claim(key):
            if (image := store.find(key)) is None:
                await anyio.to_thread.run_sync(store.evict)
                image = await anyio.to_thread.run_sync(_unpack, source, store, key, user)
                await _prune(image, store, git_history)
                store.keep(image)
            return image
    except BadImageError as error:
        raise InputError(f"{source.name} cannot be used: {error}.") from error
    except OSError as error:
        kind = InputError if error.errno in _FAULTS_OF_INPUT else MachineError
        raise kind(f"{source.name} cannot be unpacked: {describe(error)[-400:]}.") from error


def environment(image: Image) -> dict[str, str]:
    given = (each.partition("=") for each in image.config.environment)
    usual = {"PATH": PATH, "HOSTNAME": layout.HOSTNAME, "HOME": image.account.home}
    return usual | {name: value for name, _, value in given if name}


def _unpack(source: Source, store: ImageCache, key: str, user: str) -> Image:
    root = store.root(key)
    unpacker, config = source.unpack(root, requirements.host_uid())
    if not is_root(root):
        names = ", ".join(repr(path.name) for path in sorted(root.iterdir())[:5])
        raise BadImageError(f"it has no /bin or /usr. At its top is {names or 'nothing'}")
    unpacker.finish()
    account = users.find(root, user or config.user)
    writable = users.confine(unpacker, account)
    return Image(key=key, config=config, account=account, writable=writable)


async def _prune(image: Image, store: ImageCache, mode: str) -> None:
    """In a sandbox, since a repository's links and settings could lead git anywhere on the host."""
    folder = store.root(image.key)
    if mode == "keep" or not await anyio.to_thread.run_sync(_has_repository, folder):
        return
    path = f"{PATH}:{environment(image)['PATH']}"
    has_git = any(inside(folder, f"{place}/git").is_file() for place in path.split(":"))
    root = Root([f"{STORE}/{image.key}/{folder.name}"], direct=True, enter=has_git)
    setting = SandboxSpec(
        workspace_copy.LayeredSeed([], "/"), root, environment={"PATH": path if has_git else PATH}
    )
    # The trials' limits are for agents, and may be too tight for this.
    rules = SandboxRules(memory=2**40)
    async with NamespaceFactory(rules, HiddenPaths([]), store=store.folder) as host:
        sandbox = await host.start(setting)
        try:
            await history.prune_changes(sandbox, mode)
        except InputError as error:
            place = "/" if has_git else f"{layout.IMAGE}/"
            raise InputError(str(error).replace(f" in {place}", " in the image's /", 1)) from error
        finally:
            await sandbox.close()


def _has_repository(folder: Path) -> bool:
    return any(history.repositories_in(folder))
