"""Decides what workers are sent of the driver's files and environment."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from dotenv import dotenv_values, find_dotenv
from inspect_ai import Task

from inspect_proctor.cluster.driver import variables
from inspect_proctor.cluster.driver.pack_files import Contents, FileBundle, is_system, listing
from inspect_proctor.cluster.protocol import Job, Mount
from inspect_proctor.errors import InputError
from inspect_proctor.gateway.web import search
from inspect_proctor.leaks.vault_labels import VAULT_FILE
from inspect_proctor.policy.schema import Policy, file_of
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.runner.fingerprint import hashing, recipe
from inspect_proctor.runner.launch import Launch
from inspect_proctor.runner.load_task import HarborSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.vault import usage_hooks

_PACKAGE = Path(__file__).parents[2]


class JobPacker:
    """The parcels of all jobs. An experiment's batches share theirs."""

    def __init__(self) -> None:
        self.parcels: list[FileBundle] = []
        self._numbers: dict[Contents, int] = {}
        self._mounts: dict[Path, Mount] = {}

    def number(self, contents: Contents) -> int:
        if contents not in self._numbers:
            self.parcels.append(FileBundle(contents))
            self._numbers[contents] = len(self.parcels) - 1
        return self._numbers[contents]

    def mount(self, folder: Path) -> Mount:
        if folder not in self._mounts:
            number = self.number(Contents(frozenset([folder]), without=_keys(), is_mount=True))
            self._mounts[folder] = Mount(folder, listing(folder), number)
        return self._mounts[folder]

    def close(self) -> None:
        for parcel in self.parcels:
            parcel.close()


def job_of(launch: Launch, post: JobPacker) -> Job:
    """`launch` has been planned."""
    request, source, task, policy = launch.request, launch.source, launch.task, launch.policy
    manifest = launch.folder.manifest
    assert task and task.metadata and policy and manifest
    is_ours = source.file is not None and source.file.is_relative_to(_PACKAGE)
    code = [*([] if is_ours else [source.file]), *request.imports, path_in(request.solver)]
    around = {file.resolve().parent for file in code if file}
    modules = set(_modules())
    named = {*_of_policy(policy), *_of_request(request), *modules}
    of_samples = frozenset(_of_task(task, launch))
    named.update(filter(None, code))
    sandbox_files = recipe.sandbox_files(source, task)
    typed = None if is_ours else path_in(request.task)  # It may lead through a link.
    if isinstance(source, HarborSource):  # Its Compose files are made on each machine.
        named.update(filter(None, (source.root, typed)))
    else:
        around |= _contexts(sandbox_files)
        if typed:
            (around if typed.is_dir() else named).add(typed.absolute())
    # A mount that holds a part of the task cannot be left to the worker's own copy.
    mounts = [
        x for x in policy.sandbox.mounts if not any(map(_is_in(x), (*named, *around, *of_samples)))
    ]
    named |= set(policy.sandbox.mounts) - set(mounts)
    without = (*mounts, policy.network.record, policy.leaks.queries)
    contents = Contents(
        exact=frozenset(path.absolute() for path in named),
        around=frozenset(filter(_is_a_project, around)),
        without=_keys().union(filter(None, without)),
    )
    # Only the second differs between the batches of one task.
    parcels = [post.number(contents), post.number(Contents(of_samples, without=_keys()))]
    mounted = list(map(post.mount, mounts))
    emptied = (post.parcels[each].emptied for each in (*parcels, *(x.parcel for x in mounted)))
    run, own_queries = launch.ledger.memory()
    return Job(
        request=replace(request, preambles={}),
        source=source if is_ours else None,
        policy=policy,
        record=task.metadata[STORE_KEY],
        model=manifest.model,
        code=None if source.file else recipe.code_mark(source, policy),
        sandbox_files=len(sandbox_files),
        pins=manifest.vault.pins if manifest.vault else None,
        run=run,
        queries=policy.leaks.queries or own_queries.resolve(),
        folder=launch.folder.path.resolve(),
        cwd=Path.cwd(),
        search_path=[
            x for x in map(Path, sys.path) if x.is_absolute() and any(map(_is_in(x), modules))
        ],
        environment=_environment(
            request, manifest.model, policy, _code(launch, {*modules, *sandbox_files, *code})
        ),
        concealed=sorted(private_files.concealed().union(*emptied)),
        parcels=parcels,
        mounts=mounted,
        stops_early=launch.ledger.own is not None,
    )


def path_in(spec: str | None) -> Path | None:
    """The file of `file.py@name`, or a folder."""
    path = spec if spec and os.path.exists(spec) else (spec or "").rpartition("@")[0]
    return Path(path) if path and os.path.exists(path) else None


def _is_in(folder: Path) -> Callable[[Path], bool]:
    return lambda path: path.absolute().is_relative_to(folder)


def _is_a_project(folder: Path) -> bool:
    """A home or a temporary folder holds much else, and some of it secret."""
    real, temporary = folder.resolve(), (tempfile.gettempdir(), "/tmp", "/var/tmp")
    crowded = (Path.home(), *map(Path, temporary))
    return not any(each.resolve().is_relative_to(real) for each in crowded)


def _keys() -> frozenset[Path]:
    return frozenset(file.absolute() for file in usage_hooks.key_files)


def _contexts(files: set[Path]) -> set[Path]:
    """The folders of Dockerfiles and Compose files, which may name anything beside them."""
    own = [file for file in files if not private_files.is_installed(file)]
    if crowded := next((file for file in own if not _is_a_project(file.parent)), None):
        raise InputError(
            f"Workers need the folder of {crowded}, and a home or temporary folder is never sent. "
            "Give the task a folder of its own."
        )
    return {file.parent for file in own}


def _modules() -> Iterator[Path]:
    """The code that is loaded and not installed, and the vaults that are open."""
    loaded = map(Path, private_files.loaded_files())
    hidden = private_files.concealed()
    yield from (x for x in (*loaded, *hidden) if x.suffix == ".py" and private_files.is_own(x))
    yield from (path for path in hidden if os.path.isfile(path / VAULT_FILE))


def _of_policy(policy: Policy) -> Iterator[Path]:
    sandbox, network = policy.sandbox, policy.network
    paths = (file_of(policy), sandbox.workspace, sandbox.image, network.ca_file, network.replay)
    return filter(None, (*paths, *policy.leaks.files))


def _of_request(request: RunOptions) -> Iterator[Path]:
    flags = request.conditions.get("approval"), request.pace.get("model_cost_config")
    for value in (*flags, *request.task_args.values(), *request.solver_args.values()):
        if isinstance(value, str) and os.path.isfile(value) and not is_system(Path(value)):
            yield Path(value)


def _of_task(task: Task, launch: Launch) -> Iterator[Path]:
    folder = launch.source.folder
    texts = {x for each in task.dataset for x in (*(each.files or {}).values(), each.setup)}
    data = task.dataset.location
    found = (hashing.named_file(folder, text) for text in (data, *texts))
    return (path for path in found if path and not private_files.is_installed(path))


def _code(launch: Launch, files: set[Path | None]) -> str:
    """Returns the texts in which a task may name a variable or a model."""
    source, request = launch.source, launch.request
    if source.file is None:
        package = source.name.partition("/")[0]
        loaded = map(Path, private_files.loaded_files())
        files |= {file for file in loaded if package in file.parts and file.suffix == ".py"}
    if isinstance(source, HarborSource):
        files |= set(source.root.rglob("task.toml"))
    texts = [file.read_text(errors="replace") for file in files if file and file.is_file()]
    return "\n".join([*texts, repr(request.task_args), repr(request.solver_args)])


def _environment(
    request: RunOptions, model: str, policy: Policy, code: str
) -> dict[str, str | None]:
    """The keys and addresses of the providers that the run names, and what it needs of `.env`."""
    roles = request.conditions.get("model_roles")
    models = [model, *map(str, roles.values() if isinstance(roles, dict) else ())]
    names = {name for name in os.environ if name.startswith("INSPECT_EVAL_")}
    unset: dict[str, str | None] = {}
    for parts in (each.upper().replace("-", "_").split("/") for each in models):
        provider = parts[parts[0] == "OPENAI_API" and len(parts) > 1]
        names |= {f"{provider}_API_KEY", f"{provider}_BASE_URL"}
        if f"{provider}_API_KEY" in os.environ:  # The key may go only where it would from here.
            unset[f"{provider}_BASE_URL"] = None
    if file := find_dotenv(usecwd=True):
        names |= variables.needed(dotenv_values(file), models, code)
    if policy.network.is_open:
        names |= set(search.PROVIDER_VARIABLES.values())
    values = {name: os.environ[name] for name in names if name in os.environ}
    return unset | {name: x for name, x in values.items() if not variables.opens_a_vault(name, x)}
