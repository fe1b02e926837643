"""Searches the running sandbox of one sample for gold: its files, git objects and mounts.

What the sample's set-up made goes into the sample's own search. What it still has of its image goes
into that image's search, which all the samples of the image share.
"""

import base64
import io
import posixpath
import shlex
import time
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass

import inspect_ai.util

from inspect_proctor.audits.search.search_files import MAX_FILE_BYTES, Search
from inspect_proctor.audits.search.search_image import (
    SYSTEM_PATH,
    ImageSearch,
    ImageSearches,
    search_entries,
    search_image_files,
)
from inspect_proctor.sandbox.container.sandbox import Container
from inspect_proctor.sandbox.interface import FileEntry, Sandbox
from inspect_proctor.sandbox.programs.watch import Watch
from inspect_proctor.text import git_objects

_EVERYTHING = Watch(names=[], paths="", routes="(?!)", caches=[])
_MAX_READ_BYTES = 256 * 2**20
"""At most this much is read of what one sample's set-up wrote, and of one git repository."""


@dataclass(frozen=True)
class SandboxFiles:
    """Holds what a search learned of a sandbox. The fields are those of `SampleSurvey`."""

    outside_paths: Sequence[str]
    has_image: bool = False
    shared_searches: Sequence[Search] = ()
    out_of_reach: Set[str] = frozenset()


async def search_sandbox_files(
    sandbox: Sandbox, search: Search, images: ImageSearches
) -> SandboxFiles:
    """Searches the files and git objects of a sandbox whose set-up has run."""
    seeded = sandbox.seed.entries(_EVERYTHING)
    now = await sandbox.survey(_EVERYTHING)
    image = images.for_sandbox(sandbox, seeded)
    from_image = {}
    if image:
        from_image = {path: entry for path, entry in seeded.items() if now.is_untouched(path)}
    from_set_up = {
        path: entry
        for path, entry in now.entries.items()
        if entry.kind != "folder" or path not in seeded
    }
    all_paths = (from_image | now.entries).keys()
    repositories = _git_folders(all_paths)

    await _search_set_up_files(sandbox, _without_git_objects(from_set_up, repositories), search)
    workspace = f"{sandbox.folders.workspace}/"
    outside = [
        path for path in from_set_up if path.count("/") < 4 and not path.startswith(workspace)
    ]
    if image is None:
        for repository in repositories:
            await _search_git_objects(sandbox, repository, search)
        return SandboxFiles(outside)

    shared = []
    async with image.lock:
        if images.golds:
            for repository in repositories:
                shared.append(await _search_repository_once(sandbox, repository, all_paths, image))
        await search_image_files(image, sandbox, _without_git_objects(from_image, repositories))
    return SandboxFiles(
        outside,
        has_image=True,
        shared_searches=[*shared, image.search],
        out_of_reach=await _places_out_of_reach(image, search, from_image),
    )


async def search_container_mounts(
    sandbox: Container, search: Search, policy_mounts: Sequence[str]
) -> None:
    """Searches the task's own read-only mounts, which a listing of the container leaves out."""
    mounts = []
    for line in (await run_as_agent("cat /proc/mounts")).splitlines():
        _, escaped_path, _, options, *_ = line.split()
        path = escaped_path.replace("\\040", " ")
        is_system = escaped_path == "/" or SYSTEM_PATH.match(escaped_path)
        if "ro" in options.split(",") and not is_system and path not in policy_mounts:
            mounts.append(path)
    if not mounts:
        return
    listing = await run_as_agent("find \"$@\" -type f -exec stat -c '%s %n' {} +", *mounts)
    entries = {}
    for line in listing.splitlines():
        size, _, path = line.partition(" ")
        if size.isdigit():
            entries[path] = FileEntry("file", 0, int(size), None)
    await search_entries(search, sandbox, entries, "its mounts")


async def run_as_agent(script: str, *arguments: str) -> str:
    """Runs a shell script in the current sandbox as the agent's user, and returns its output."""
    result = await inspect_ai.util.sandbox().exec(["sh", "-c", script, "sh", *arguments])
    return result.stdout


def _git_folders(paths: Collection[str]) -> list[str]:
    """Returns each folder that has both `objects` and `HEAD`."""
    return [
        posixpath.dirname(path)
        for path in paths
        if path.endswith("/objects") and f"{path.removesuffix('/objects')}/HEAD" in paths
    ]


def _objects_prefix(repository: str) -> str:
    return posixpath.join(repository, "objects/")


def _without_git_objects(
    entries: Mapping[str, FileEntry], repositories: Sequence[str]
) -> dict[str, FileEntry]:
    """Leaves out the files that git stores its objects in, since those are read through git."""
    prefixes = tuple(map(_objects_prefix, repositories))
    return {path: entry for path, entry in entries.items() if not path.startswith(prefixes)}


async def _search_set_up_files(
    sandbox: Sandbox, entries: Mapping[str, FileEntry], search: Search
) -> None:
    bytes_left = _MAX_READ_BYTES
    for path, entry in entries.items():
        search.scan_name(path, entry.link)
        if entry.size > min(MAX_FILE_BYTES, bytes_left):
            search.leave_out(path, "too large")
        elif entry.size and search.golds:
            bytes_left -= entry.size
            search.scan_content(await sandbox.look(path, entry.size), path)


async def _search_repository_once(
    sandbox: Sandbox, repository: str, all_paths: Collection[str], image: ImageSearch
) -> Search:
    """Returns the search of an image's repository. It is run anew only if its objects differ."""
    prefix = _objects_prefix(repository)
    objects_hash = hash(frozenset(path for path in all_paths if path.startswith(prefix)))
    if objects_hash not in image.repositories:
        began = time.monotonic()
        search = Search(image.search.golds, deadline=began + image.seconds_left)
        image.repositories[objects_hash] = search
        await _search_git_objects(sandbox, repository, search)
        # Half of the time is kept for the files.
        image.seconds_left -= min(time.monotonic() - began, image.seconds_left / 2)
    return image.repositories[objects_hash]


async def _search_git_objects(sandbox: Sandbox, repository: str, search: Search) -> None:
    git = shlex.join(["git", f"--git-dir={repository}", *git_objects.LIST_ALL])
    script = f"{{ {git} 2> /dev/null || echo failed >&2; }} | head -c {_MAX_READ_BYTES} | base64"
    result = await sandbox.run(["sh", "-c", script], keep=2 * _MAX_READ_BYTES)
    if result.status or result.errors:
        search.leave_out(f"some of {repository}", "too large, or git cannot read it")
    stream = io.BytesIO(base64.b64decode(result.output))
    search.scan_git_objects(git_objects.parse_objects(stream, MAX_FILE_BYTES), repository)


async def _places_out_of_reach(
    image: ImageSearch, search: Search, from_image: Collection[str]
) -> set[str]:
    """Returns the places where the image has this sample's gold, and its agent cannot get at it."""
    paths_by_place = {}
    for gold in search.golds:
        for hit in image.search.hits.get(gold, ()):
            paths_by_place[hit.place] = hit.link_path or hit.place
    readable = await _readable([path for path in paths_by_place.values() if path in from_image])
    return {place for place, path in paths_by_place.items() if path not in readable}


async def _readable(paths: Sequence[str]) -> list[str]:
    """Returns the paths that the agent can read. It may be another user than the searcher."""
    if not paths:
        return []
    script = 'for x; do [ ! -r "$x" ] || printf "%s\\0" "$x"; done'
    return (await run_as_agent(script, *paths)).split("\0")
