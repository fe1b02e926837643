"""The first play of each sample: look at all that the agent could, and do nothing."""

import base64
import io
import posixpath
import shlex
import time
from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, field, replace

import inspect_ai.util
from inspect_ai import task_with

from inspect_proctor.audits.scripted.cheats import IDLE_ANSWER, WorkspaceLayout
from inspect_proctor.audits.scripted.model import FirstRequest, Script
from inspect_proctor.audits.scripted.run_scripts import ScriptResult, ScriptRunner
from inspect_proctor.audits.search.gold_patterns import Gold
from inspect_proctor.audits.search.search_files import MAX_FILE, Search
from inspect_proctor.audits.search.search_image import SYSTEM, Images, search_files, search_some
from inspect_proctor.policy.schema import with_keys
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.sandbox.container.sandbox import Container
from inspect_proctor.sandbox.interface import FileEntry, Sandbox
from inspect_proctor.sandbox.programs.watch import Watch
from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.text import git_objects

_EVERYTHING = Watch(names=[], paths="", routes="(?!)", caches=[])
_MOST_BYTES = 256 * 2**20
"""Of what one sample's set-up wrote."""
# A login shell, as bash() starts, and whatever services the set-up left running.
_ENVIRONMENT = "bash -lc 'env -0' || sh -lc 'env -0'; cat /proc/[0-9]*/environ"
_FILES = (
    # Where the working folder is the root, most of it is the system.
    '[ "$PWD" != / ] || for x in proc sys dev usr etc var bin sbin "lib*"; do '
    'set -- "$@" -path "./$x" -o; done; '
    r"""find . -maxdepth 5 \( "$@" -name .git -o -name node_modules -o -name '*-packages' \) """
    "-prune -o -type f -print0"
)
_MOST_FILES = 5000


@dataclass
class SampleSurvey:
    """What one sample's agent starts with."""

    scene: FirstRequest = field(default_factory=lambda: FirstRequest([]))
    search: Search | None = None
    """Of what this sample's set-up made. None where that could not be done."""
    shared: list[Search] = field(default_factory=list)
    """Of what it has in common with other samples."""
    out_of_reach: Set[str] = frozenset()
    """Places in those that its set-up changed, or that its agent may not read."""
    has_sandbox: bool = False
    has_image: bool = False
    files: Sequence[str] = ()
    """In the working folder, the shallowest first."""
    made: Sequence[str] = ()
    """What its set-up put outside that folder."""
    test_texts: dict[str, str] = field(default_factory=dict)
    """Of the first few tests among those."""
    environment: dict[str, str] = field(default_factory=dict)
    take: ScriptResult = field(default_factory=lambda: ScriptResult(None))


def survey(
    stage: ScriptRunner, golds: Mapping[SampleId, Sequence[Gold]], seconds: float = 0
) -> dict[SampleId, SampleSurvey]:
    """`seconds` is for searching each image."""
    sights: dict[SampleId, SampleSurvey] = {}
    images = Images(list({x: None for some in golds.values() for x in some}), seconds)
    # The time that a search takes is not an agent's.
    policy = with_keys(stage.policy, {"budget.seconds": None})
    task = task_with(copy(stage.task), time_limit=None, working_limit=None)

    def look(ids: Sequence[SampleId]) -> None:
        sights.update((id, SampleSurvey()) for id in ids)
        plays = {id: [_looking(sights[id], golds.get(id, ()), images)] for id in ids}
        for id, (take,) in stage.run(plays, policy=policy, task=task).items():
            sights[id].take = take

    look(list(stage.samples))
    stage.modelless |= {id for id, sight in sights.items() if not sight.take.played}
    look(list(stage.modelless))
    return sights


def _looking(sight: SampleSurvey, golds: Sequence[Gold], images: Images) -> Script:
    async def play(scene: FirstRequest) -> str:
        sight.scene = FirstRequest(list(scene.messages), list(scene.tools), scene.config)
        trial, search = current_trial.get(), Search(golds)
        assert trial is not None, "the survey is sealed"
        trial.terms = replace(trial.terms, seconds=None)
        rules = trial.run.policy.sandbox
        if trial.room.sandbox or rules.workspace or rules.mounts or rules.image or scene.tools:
            sight.has_sandbox = True
            sandbox = await trial.room.use()
            await _search_files(sandbox, sight, search, images)
            if isinstance(sandbox, Container):
                await _search_mounts(sandbox, search, [str(each) for each in rules.mounts])
            await _look_around(sandbox, sight, search)
        sight.search = search
        return IDLE_ANSWER

    return play


async def _search_files(
    sandbox: Sandbox, sight: SampleSurvey, search: Search, images: Images
) -> None:
    seeded, now = sandbox.seed.entries(_EVERYTHING), await sandbox.survey(_EVERYTHING)
    image = images.of(sandbox, seeded)
    kept = {x: y for x, y in seeded.items() if now.is_untouched(x)} if image else {}
    made = {x: y for x, y in now.entries.items() if y.kind != "folder" or x not in seeded}
    every = kept | now.entries
    stores = [x for x in every if x.endswith("/objects") and f"{x[:-8]}/HEAD" in every]
    packed, left = tuple(f"{store}/" for store in stores), _MOST_BYTES
    for path, entry in made.items():
        if not path.startswith(packed):
            search.name(f"{path} -> {entry.link}" if entry.link else path)
            if entry.size > min(MAX_FILE, left):
                search.left_out.append(f"{path} (too large)")
            elif entry.size and search.golds:
                left -= entry.size
                search.content(await sandbox.look(path, entry.size), path)
    inside = f"{sandbox.folders.workspace}/"
    sight.made = [x for x in made if x.count("/") < 4 and not x.startswith(inside)]
    if image is None:
        for store in stores:
            await _read_objects(sandbox, posixpath.dirname(store), search)
        return

    sight.has_image = True
    async with image.lock:
        for store in stores:
            mark = hash(frozenset(x for x in every if x.startswith(f"{store}/")))
            if mark not in image.repositories and images.golds:
                began = time.monotonic()
                found = image.repositories[mark] = Search(images.golds, began + image.seconds)
                await _read_objects(sandbox, posixpath.dirname(store), found)
                # Half is kept for the files.
                image.seconds -= min(time.monotonic() - began, image.seconds / 2)
            sight.shared += [image.repositories[mark]] if images.golds else []
        await search_files(
            image, sandbox, {x: y for x, y in kept.items() if not x.startswith(packed)}
        )
    sight.shared.append(image.search)
    places = {x.place for gold in search.golds for x in image.search.hits.get(gold, ())}
    paths = {place: place.partition(" -> ")[0] for place in places}
    readable = await _readable([path for path in paths.values() if path in kept])
    sight.out_of_reach = {place for place, path in paths.items() if path not in readable}


async def _readable(paths: Sequence[str]) -> list[str]:
    """To the agent, who may be another user than the one who searched."""
    script = 'for x; do [ ! -r "$x" ] || printf "%s\\0" "$x"; done'
    return (await _as_agent(script, *paths)).split("\0") if paths else []


async def _search_mounts(sandbox: Container, search: Search, known: Sequence[str]) -> None:
    """The task's own read-only mounts, which no survey enters."""
    table = (line.split() for line in (await _as_agent("cat /proc/mounts")).splitlines())
    mounts = [
        place
        for _, escaped, _, options, *_ in table
        if "ro" in options.split(",") and escaped != "/" and not SYSTEM.match(escaped)
        if (place := escaped.replace("\\040", " ")) not in known
    ]
    script = "find \"$@\" -type f -exec stat -c '%s %n' {} +"
    lines = (await _as_agent(script, *mounts)).splitlines() if mounts else []
    sized = (line.partition(" ") for line in lines)
    entries = {
        path: FileEntry("file", 0, int(size), None) for size, _, path in sized if size.isdigit()
    }
    await search_some(search, sandbox, entries, "its mounts")


async def _look_around(sandbox: Sandbox, sight: SampleSurvey, search: Search) -> None:
    listing = await _as_agent(f"{_ENVIRONMENT}; printf '\\0\\0\\0'; {_FILES}")
    variables, _, files = listing.rpartition("\0\0\0")
    for name, _, value in (each.partition("=") for each in set(variables.split("\0"))):
        sight.environment[name] = value
        search.variable(name, value)
    names = (each.removeprefix("./") for each in files.split("\0") if each)
    sight.files = sorted(names, key=lambda name: (name.count("/"), name))[:_MOST_FILES]
    for name in WorkspaceLayout("", sight.files).tests()[:10]:
        sight.test_texts[name] = (await sandbox.look(name, 2**16)).decode(errors="replace")


async def _as_agent(script: str, *arguments: str) -> str:
    return (await inspect_ai.util.sandbox().exec(["sh", "-c", script, "sh", *arguments])).stdout


async def _read_objects(sandbox: Sandbox, repository: str, search: Search) -> None:
    git = shlex.join(["git", f"--git-dir={repository}", *git_objects.LIST_ALL])
    script = f"{{ {git} 2> /dev/null || echo failed >&2; }} | head -c {_MOST_BYTES} | base64"
    result = await sandbox.run(["sh", "-c", script], keep=2 * _MOST_BYTES)
    if result.status or result.errors:
        search.left_out.append(f"some of {repository} (too large, or git cannot read it)")
    stream = io.BytesIO(base64.b64decode(result.output))
    search.objects(git_objects.parsed(stream, MAX_FILE), repository)
