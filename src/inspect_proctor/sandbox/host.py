"""A run's source of sandboxes: the keeper process, the seed, and the view of the host."""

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
from inspect_proctor.policy.keys import SandboxRules
from inspect_proctor.sandbox import machine, scratch, seed
from inspect_proctor.sandbox.channel import Channel, SandboxLostError, failure_text
from inspect_proctor.sandbox.instance import NamespaceSandbox, Setting
from inspect_proctor.sandbox.mirroring import shown_at
from inspect_proctor.sandbox.private import Privacy
from inspect_proctor.sandbox.programs import layout

LAYERS, STORE = "layers", "store"
"""Names on the keeper's stage."""

_START_KEEPER = (
    "import sys; sys.path.append(sys.argv[1]); from programs.keeper import main; "
    "main(int(sys.argv[2]), sys.argv[3])"
)


class Host:
    def __init__(
        self,
        rules: SandboxRules,
        privacy: Privacy,
        *,
        overlay: bool = True,
        certificate: str | None = None,
        store: Path | None = None,
    ) -> None:
        """Without `overlay`, each sandbox gets a plain copy of the workspace.

        `certificate` is one more authority for sandboxes to trust. `store` holds unpacked images.
        """
        self._certificate = certificate
        self._store = store
        self.rules = rules
        self.overlay = overlay
        self.cgroups: list[str] = []
        self.folders: dict[str, list[str]] = {}
        """The host's folders that sandboxes see, each with what is hidden in it."""
        self._privacy = privacy
        self._process: subprocess.Popen[bytes] | None = None
        self._proven = False
        """Until a sandbox has started, a failure is the machine's and not one trial's."""
        self._opening = anyio.Lock(fast_acquire=True)
        self._sparing = anyio.Lock(fast_acquire=True)
        self._spares: list[NamespaceSandbox] = []
        self._last: Setting | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.close()

    async def open(self) -> None:
        """Start the keeper and copy the workspace, unless that is done."""
        async with self._opening:
            if self._process is not None:
                return
            self._privacy.check(self.rules)
            machine.require()
            _allow_many_files()
            try:
                self._start_keeper()
                await self._prepare()
            except BaseException as error:
                await self.close()
                if isinstance(error, OSError | SandboxLostError):
                    raise MachineError(f"Cannot prepare sandboxes: {describe(error)}.") from error
                raise

    async def start(self, setting: Setting | None = None) -> NamespaceSandbox:
        await self.open()
        repeated, self._last = setting is not None and setting == self._last, setting
        if setting and self._spares and self._spares[-1].setting == setting:
            sandbox = self._spares.pop()
        else:
            sandbox = NamespaceSandbox(self._keeper, setting or self._setting)
        try:
            await sandbox.start()
            if setting and repeated:
                await self._launch_spare(setting)
        except BaseException as error:
            await sandbox.close()
            if isinstance(error, SandboxLostError) and not self._proven:
                raise MachineError(f"{error}. Run `proctor doctor`.") from error
            raise
        self._proven = True
        return sandbox

    async def close(self) -> None:
        while self._spares:
            await self._spares.pop().close()
        process, self._process = self._process, None
        if process is not None:
            self._keeper.close()
            with anyio.CancelScope(shield=True):
                if await anyio.to_thread.run_sync(process.wait):  # Or it has cleared up itself.
                    shutil.rmtree(self.seed.parent, ignore_errors=True)

    async def _launch_spare(self, setting: Setting) -> None:
        """Trials on one image come in a row, so the next one's sandbox starts while this works."""
        async with self._sparing:
            if self._spares and self._spares[-1].setting != setting:
                await self._spares.pop().close()
            if not self._spares:
                spare = NamespaceSandbox(self._keeper, setting)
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
        """For what this run puts on top of images."""
        self._setting = Setting(seed.Layers([self.seed], layout.WORKSPACE))
        control = self._keeper.far_end.fileno()
        python = [str(machine.system_python()), "-ISB", "-Xutf8", "-c", _START_KEEPER]
        self._process = subprocess.Popen(
            [*python, str(Path(__file__).parent), str(control), folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[control],
            env={},
            cwd="/",
            start_new_session=True,
        )
        self._keeper.far_end.close()

    def _lay_out(self) -> dict[str, list[str]]:
        """Copy the seed, and list the host's folders with what to hide in each."""
        with scratch.writing():
            self.seed.mkdir(mode=0o755)
            self.layers.mkdir(mode=0o755)
        if workspace := self.rules.workspace:
            omit = [*self._privacy.hidden_in(workspace), *self._scratch_in(workspace)]
            seed.copy(workspace, self.seed, omit, machine.host_uid(), self.rules.git_history)
        system = [Path(path) for path in layout.SYSTEM if os.path.isdir(path)]
        folders = {str(path): self._privacy.hidden_in(path, search=False) for path in system}
        for path in self.rules.mounts:
            folders[str(path)] = [*self._privacy.hidden_in(path), *self._scratch_in(path)]
        return folders

    def _scratch_in(self, folder: Path) -> list[str]:
        ours, root = self.seed.parent.resolve(), folder.resolve()
        return [str(ours.relative_to(root))] if ours.is_relative_to(root) else []

    async def _prepare(self) -> None:
        self.folders = await anyio.to_thread.run_sync(self._lay_out)
        limits = self.rules.model_dump(include={"read_only", "memory", "disk", "processes"})
        seeded = self.rules.workspace is not None
        seeds = {self.seed.name: self.seed, LAYERS: self.layers, STORE: self._store}
        request = {
            "do": "prepare",
            "uid": os.geteuid(),
            "host_uid": machine.host_uid(),
            "seeds": {name: str(path) for name, path in seeds.items() if path},
            "folders": [(x, str(shown_at(Path(x))), hidden) for x, hidden in self.folders.items()],
            "overlay": self.overlay,
            "certificate": self._certificate,
            "plan": {"bubblewrap": machine.bubblewrap(), "seeded": seeded, **limits},
        }
        answer, _ = await self._keeper.ask(request)
        if "error" in answer:
            advice = f" {machine.namespace_advice()}" if "errno" in answer else ""
            raise MachineError(f"Cannot prepare sandboxes: {failure_text(answer)}.{advice}")
        self.cgroups, self.overlay = answer["cgroups"], answer["overlay"]


def _allow_many_files() -> None:
    """Each live sandbox holds sockets, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
