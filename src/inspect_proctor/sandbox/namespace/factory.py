"""Makes the namespace sandboxes of one run.

It copies the workspace once, works out what to hide in the host's folders, and starts the keeper.
The keeper (`programs/keeper.py`) is a small process that forks each sandbox.
"""

import os
import resource
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

import anyio

from inspect_proctor.errors import MachineError, describe
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox import requirements, scratch, workspace_copy
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.namespace.channel import (
    Channel,
    Message,
    SandboxLostError,
    failure_text,
)
from inspect_proctor.sandbox.namespace.sandbox import NamespaceSandbox, SandboxSpec
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.sandbox.worker_paths import shown_at

# The keeper mounts the folders of image layers under these names. See `programs/stage.py`.
LAYERS = "layers"
STORE = "store"

_START_KEEPER = (
    "import sys; sys.path.append(sys.argv[1]); from programs.keeper import main; "
    "main(int(sys.argv[2]), sys.argv[3])"
)


class NamespaceFactory:
    """Starts namespace sandboxes, and owns the keeper process and the files that they share."""

    def __init__(
        self,
        rules: SandboxRules,
        hidden_paths: HiddenPaths,
        *,
        overlay: bool = True,
        certificate: str | None = None,
        store: Path | None = None,
    ) -> None:
        """Nothing is started or copied until `open` or `start` is called.

        Without `overlay`, each sandbox gets a plain copy of the workspace. `certificate` is one
        more authority for sandboxes to trust. `store` is the folder that holds unpacked images.
        """
        self._certificate = certificate
        self._store = store
        self.rules = rules
        self.overlay = overlay
        self.cgroups: list[str] = []
        self.folders: dict[str, list[str]] = {}
        """This maps each host folder that sandboxes see to the paths that are hidden in it."""
        self._hidden_paths = hidden_paths
        self._process: subprocess.Popen[bytes] | None = None
        self._has_started_one = False
        """Until a sandbox has started, a failure is the machine's and not one trial's."""
        self._open_lock = anyio.Lock(fast_acquire=True)
        self._spare_lock = anyio.Lock(fast_acquire=True)
        self._spares: list[NamespaceSandbox] = []
        self._last_spec: SandboxSpec | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.close()

    async def open(self) -> None:
        """Starts the keeper and copies the workspace, unless that has been done."""
        async with self._open_lock:
            if self._process is not None:
                return
            self._hidden_paths.check(self.rules)
            requirements.require()
            _raise_open_file_limit()
            try:
                self._start_keeper()
                await self._prepare_keeper()
            except BaseException as error:
                await self.close()
                if isinstance(error, OSError | SandboxLostError):
                    raise MachineError(f"Cannot prepare sandboxes: {describe(error)}.") from error
                raise

    async def start(self, spec: SandboxSpec | None = None) -> NamespaceSandbox:
        """Returns a new sandbox. Without a spec, it runs on the host's own programs."""
        await self.open()
        is_repeated = spec is not None and spec == self._last_spec
        self._last_spec = spec
        if spec and self._spares and self._spares[-1].spec == spec:
            sandbox = self._spares.pop()
        else:
            sandbox = NamespaceSandbox(self._keeper, spec or self._default_spec)
        try:
            await sandbox.start()
            if spec and is_repeated:
                await self._launch_spare(spec)
        except BaseException as error:
            await sandbox.close()
            if isinstance(error, SandboxLostError) and not self._has_started_one:
                raise MachineError(f"{error}. Run `proctor doctor`.") from error
            raise
        self._has_started_one = True
        return sandbox

    async def close(self) -> None:
        """Ends the keeper and every sandbox, and waits until their files are removed."""
        while self._spares:
            await self._spares.pop().close()
        process = self._process
        if process is None:
            return
        self._process = None
        self._keeper.close()
        with anyio.CancelScope(shield=True):
            status = await anyio.to_thread.run_sync(process.wait)
            if status != 0:  # A keeper that exits normally has removed the folder itself.
                shutil.rmtree(self.seed.parent, ignore_errors=True)

    async def _launch_spare(self, spec: SandboxSpec) -> None:
        """Launches the next trial's sandbox early, since trials on one image come in a row."""
        async with self._spare_lock:
            if self._spares and self._spares[-1].spec != spec:
                await self._spares.pop().close()
            if not self._spares:
                spare = NamespaceSandbox(self._keeper, spec)
                try:
                    await spare.launch()
                except BaseException:
                    await spare.close()
                    raise
                self._spares.append(spare)

    def _start_keeper(self) -> None:
        with scratch.writing():
            folder = tempfile.mkdtemp()
        self._keeper = Channel("the sandbox keeper")
        self.seed = Path(folder, "lower")
        self.layers = Path(folder, LAYERS)
        """This folder holds the layers that this run puts on top of images."""
        self._default_spec = SandboxSpec(workspace_copy.LayeredSeed([self.seed], layout.WORKSPACE))
        control = self._keeper.far_end.fileno()
        python = [str(requirements.system_python()), "-ISB", "-Xutf8", "-c", _START_KEEPER]
        self._process = subprocess.Popen(
            [*python, str(Path(__file__).parents[1]), str(control), folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[control],
            env={},
            cwd="/",
            start_new_session=True,
        )
        self._keeper.far_end.close()

    def _copy_workspace(self) -> None:
        """Makes the run's copy of the workspace, without the harness's files."""
        with scratch.writing():
            self.seed.mkdir(mode=0o755)
            self.layers.mkdir(mode=0o755)
        workspace = self.rules.workspace
        if workspace:
            omit = self._hidden_in(workspace)
            workspace_copy.copy(
                workspace, self.seed, omit, requirements.host_uid(), self.rules.git_history
            )

    def _list_host_folders(self) -> dict[str, list[str]]:
        """Returns the host folders that sandboxes see, each with the paths to hide in it."""
        folders = {}
        for system_folder in layout.SYSTEM:
            if os.path.isdir(system_folder):
                folders[system_folder] = self._hidden_paths.hidden_in(
                    Path(system_folder), search=False
                )
        for mount in self.rules.mounts:
            folders[str(mount)] = self._hidden_in(mount)
        return folders

    def _hidden_in(self, folder: Path) -> list[str]:
        """Returns the private paths in a folder, among which may be this run's temporary folder."""
        hidden = self._hidden_paths.hidden_in(folder)
        temporary_folder = self.seed.parent.resolve()
        root = folder.resolve()
        if temporary_folder.is_relative_to(root):
            hidden.append(str(temporary_folder.relative_to(root)))
        return hidden

    async def _prepare_keeper(self) -> None:
        """Has the keeper mount what every sandbox shares."""
        await anyio.to_thread.run_sync(self._copy_workspace)
        self.folders = await anyio.to_thread.run_sync(self._list_host_folders)
        answer, _ = await self._keeper.ask(self._prepare_request())
        if "error" in answer:
            cause = SandboxLostError(failure_text(answer))
            message = f"Cannot prepare sandboxes: {cause}."
            if "errno" in answer:
                message += f" {requirements.namespace_advice()}"
            raise MachineError(message) from cause
        self.cgroups = answer["cgroups"]
        self.overlay = answer["overlay"]

    def _prepare_request(self) -> Message:
        seeds = {self.seed.name: str(self.seed), LAYERS: str(self.layers)}
        if self._store:
            seeds[STORE] = str(self._store)
        folders = [
            (folder, str(shown_at(Path(folder))), hidden) for folder, hidden in self.folders.items()
        ]
        limits = self.rules.model_dump(include={"read_only", "memory", "disk", "processes"})
        has_workspace = self.rules.workspace is not None
        return {
            "do": "prepare",
            "uid": os.geteuid(),
            "host_uid": requirements.host_uid(),
            "seeds": seeds,
            "folders": folders,
            "overlay": self.overlay,
            "certificate": self._certificate,
            "plan": {
                "bubblewrap": requirements.bubblewrap(),
                "has_workspace": has_workspace,
                **limits,
            },
        }


def _raise_open_file_limit() -> None:
    """Raises the soft limit on open files, which is usually 1024, as each sandbox holds sockets."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
