"""Builds the `Job` from which workers create a run's task, and chooses the files that they get.

`pack_files.py` packs the chosen files, and `variables.py` chooses the environment variables.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from inspect_ai import Task

from inspect_proctor.cluster.driver import variables
from inspect_proctor.cluster.driver.pack_files import (
    BundleContents,
    FileBundle,
    is_system_path,
    listing_fingerprint,
)
from inspect_proctor.cluster.protocol import Job, Mount
from inspect_proctor.errors import InputError
from inspect_proctor.leaks.vault_labels import VAULT_FILE
from inspect_proctor.policy.schema import Policy, file_of
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.runner.fingerprint import hashing, recipe
from inspect_proctor.runner.launch import Launch
from inspect_proctor.runner.load_task import HarborSource, TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.vault import usage_hooks
from inspect_proctor.vault.named_files import sandbox_folders

_PROCTOR_PACKAGE = Path(__file__).parents[2]


class BundleStore:
    """Keeps the file bundles of all jobs, so that an experiment's batches share theirs."""

    def __init__(self) -> None:
        self._bundles: list[FileBundle] = []
        self._ids: dict[BundleContents, int] = {}
        self._mounts: dict[Path, Mount] = {}

    def __getitem__(self, bundle_id: int) -> FileBundle:
        return self._bundles[bundle_id]

    def add(self, contents: BundleContents) -> int:
        """Returns the id of the bundle with these contents, which is made if there is none."""
        if contents not in self._ids:
            self._bundles.append(FileBundle(contents))
            self._ids[contents] = len(self._bundles) - 1
        return self._ids[contents]

    def add_mount(self, folder: Path) -> Mount:
        """Gives a folder of `sandbox.mounts` a bundle of its own, which a node may not need."""
        if folder not in self._mounts:
            contents = BundleContents(frozenset([folder]), excluded=_vault_keys(), is_mount=True)
            bundle_id = self.add(contents)
            self._mounts[folder] = Mount(folder, listing_fingerprint(folder), bundle_id)
        return self._mounts[folder]

    def close(self) -> None:
        for bundle in self._bundles:
            bundle.close()


def build_job(launch: Launch, bundles: BundleStore) -> Job:
    """Returns the job for a launch that has been planned, and adds its files to `bundles`."""
    options, source, task, policy = launch.options, launch.source, launch.task, launch.policy
    manifest = launch.folder.manifest
    assert task and task.metadata and policy and manifest

    code_files = _code_files(source, options)
    modules = set(_own_modules_and_vaults())
    sample_files = frozenset(_sample_files(task, source.folder))
    sandbox_files = recipe.sandbox_files(source, task)
    task_contents, mount_folders = _task_contents(
        launch, policy, code_files, modules, sample_files, sandbox_files
    )
    # The samples' files have their own bundle, since only they differ between a task's batches.
    sample_contents = BundleContents(sample_files, excluded=_vault_keys())
    bundle_ids = [bundles.add(task_contents), bundles.add(sample_contents)]
    mounts = [bundles.add_mount(folder) for folder in mount_folders]

    concealed = set(private_files.concealed())
    for bundle_id in bundle_ids + [mount.bundle_id for mount in mounts]:
        concealed |= bundles[bundle_id].emptied
    package_versions = None
    if not source.file:
        package_versions = recipe.code_fingerprint(source, policy)
    code = _code_text(source, options, {*modules, *sandbox_files, *code_files})
    run_id, own_queries_file = launch.recorder.run_name_and_query_file()
    return Job(
        options=replace(options, condition_prompts={}),
        source=source if _is_part_of_proctor(source) else None,
        policy=policy,
        seal_metadata=task.metadata[STORE_KEY],
        model=manifest.model,
        package_versions=package_versions,
        sandbox_file_count=len(sandbox_files),
        vault_pins=manifest.vault.pins if manifest.vault else None,
        run_id=run_id,
        queries_file=policy.leaks.queries or own_queries_file.resolve(),
        run_folder=launch.folder.path.resolve(),
        cwd=Path.cwd(),
        import_paths=_import_paths(modules),
        environment=variables.for_workers(options, manifest.model, policy, code),
        concealed=sorted(concealed),
        bundle_ids=bundle_ids,
        mounts=mounts,
        has_early_stopping=launch.recorder.task_early_stopping is not None,
    )


def _task_contents(
    launch: Launch,
    policy: Policy,
    code_files: set[Path],
    modules: set[Path],
    sample_files: frozenset[Path],
    sandbox_files: set[Path],
) -> tuple[BundleContents, list[Path]]:
    """Returns the contents of the task's bundle, and the mounts that are sent apart from it."""
    options, source = launch.options, launch.source
    named = {*_policy_paths(policy), *_argument_files(options), *modules, *code_files}
    code_folders = {file.resolve().parent for file in code_files}

    # The path that the user typed may lead through a link, which workers then need too.
    typed_path = None
    if not _is_part_of_proctor(source):
        typed_path = _path_in_spec(options.task)
    if isinstance(source, HarborSource):
        # Its Compose files are generated on each machine, so their folders are not sent.
        named.add(source.root)
        if typed_path:
            named.add(typed_path)
    else:
        code_folders |= _build_contexts(sandbox_files)
        if typed_path and typed_path.is_dir():
            code_folders.add(typed_path.absolute())
        elif typed_path:
            named.add(typed_path.absolute())

    # A mount that holds a part of the task cannot be left to the worker's own copy.
    task_paths = (*named, *code_folders, *sample_files)
    mounts = [folder for folder in policy.sandbox.mounts if not _holds_any(folder, task_paths)]
    named |= set(policy.sandbox.mounts) - set(mounts)

    decrypted = sandbox_folders.cache_folder()
    excluded = filter(None, (*mounts, decrypted, policy.network.record, policy.leaks.queries))
    contents = BundleContents(
        named=frozenset(path.absolute() for path in named),
        code_folders=frozenset(filter(_is_project_folder, code_folders)),
        excluded=_vault_keys().union(excluded),
    )
    return contents, mounts


def _is_part_of_proctor(source: TaskSource) -> bool:
    return source.file is not None and source.file.is_relative_to(_PROCTOR_PACKAGE)


def _code_files(source: TaskSource, options: RunOptions) -> set[Path]:
    """Returns the files of the task, of its solver, and of what the user asked to import."""
    files = [*options.imports, _path_in_spec(options.solver)]
    if not _is_part_of_proctor(source):
        files.append(source.file)
    return {file for file in files if file}


def _path_in_spec(spec: str | None) -> Path | None:
    """Returns the file or folder in a spec such as `file.py@name`, if there is one."""
    if not spec:
        return None
    for path in (spec, spec.rpartition("@")[0]):
        if os.path.exists(path):
            return Path(path)
    return None


def _holds_any(folder: Path, paths: Iterable[Path]) -> bool:
    return any(path.absolute().is_relative_to(folder) for path in paths)


def _is_project_folder(folder: Path) -> bool:
    """Returns False for a home or temporary folder, or one above it: those may hold secrets."""
    real_folder = folder.resolve()
    general_folders = (Path.home(), Path(tempfile.gettempdir()), Path("/tmp"), Path("/var/tmp"))
    return not any(general.resolve().is_relative_to(real_folder) for general in general_folders)


def _vault_keys() -> frozenset[Path]:
    return frozenset(file.absolute() for file in usage_hooks.key_files)


def _build_contexts(sandbox_files: set[Path]) -> set[Path]:
    """Returns the folders of Dockerfiles and Compose files, which may name anything beside them."""
    folders = set()
    for file in sandbox_files:
        # A worker decrypts a vault's sandboxes for itself.
        if private_files.is_installed(file) or sandbox_folders.path_in_cache(file):
            continue
        if not _is_project_folder(file.parent):
            raise InputError(
                f"Workers need the folder of {file}, and a home or temporary folder is never "
                "sent. Give the task a folder of its own."
            )
        folders.add(file.parent)
    return folders


def _own_modules_and_vaults() -> Iterator[Path]:
    """Yields the code that is loaded and not installed, and the vaults that are open."""
    concealed = private_files.concealed()
    for path in (*map(Path, private_files.loaded_files()), *concealed):
        if path.suffix == ".py" and private_files.is_user_code(path):
            yield path
    for path in concealed:
        if os.path.isfile(path / VAULT_FILE):
            yield path


def _import_paths(modules: set[Path]) -> list[Path]:
    """Returns the entries of `sys.path` through which these modules could be imported."""
    folders = map(Path, sys.path)
    return [folder for folder in folders if folder.is_absolute() and _holds_any(folder, modules)]


def _policy_paths(policy: Policy) -> Iterator[Path]:
    """Returns the policy's own file, and the paths in it that a worker reads, except mounts."""
    sandbox, network = policy.sandbox, policy.network
    paths = (file_of(policy), sandbox.workspace, sandbox.image, network.ca_file, network.replay)
    return filter(None, (*paths, *policy.leaks.files))


def _argument_files(options: RunOptions) -> Iterator[Path]:
    """Yields the files that flags, task arguments and solver arguments name."""
    flags = (options.conditions.get("approval"), options.pace.get("model_cost_config"))
    for value in (*flags, *options.task_args.values(), *options.solver_args.values()):
        if isinstance(value, str) and os.path.isfile(value) and not is_system_path(Path(value)):
            yield Path(value)


def _sample_files(task: Task, task_folder: Path) -> Iterator[Path]:
    """Yields the dataset's file, and the files that its samples name, unless they are installed."""
    paths_or_contents = {task.dataset.location}
    for sample in task.dataset:
        paths_or_contents.update((sample.files or {}).values())
        paths_or_contents.add(sample.setup)
    for text in paths_or_contents:
        path = hashing.named_file(task_folder, text)
        if path and not private_files.is_installed(path):
            yield path


def _code_text(source: TaskSource, options: RunOptions, known_files: set[Path]) -> str:
    """Returns all the text in which a task may name a variable or a model."""
    files = set(known_files)
    if source.file is None:
        package = source.name.partition("/")[0]
        loaded = map(Path, private_files.loaded_files())
        files |= {file for file in loaded if package in file.parts and file.suffix == ".py"}
    if isinstance(source, HarborSource):
        files |= set(source.root.rglob("task.toml"))
    texts = [file.read_text(errors="replace") for file in files if file.is_file()]
    return "\n".join([*texts, repr(options.task_args), repr(options.solver_args)])
