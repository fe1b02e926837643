"""Measures what one sandbox costs to start and to keep."""

import tempfile
import time
from pathlib import Path
from statistics import median

import anyio
import psutil

from inspect_proctor.grading.clean_room import CleanRoom
from inspect_proctor.policy.schema import Policy, SandboxRules
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.namespace.factory import NamespaceFactory

STARTS = 50
LIVE_SANDBOXES = 200
POLICY = Policy(grading={"protect": "d0"})


async def start_trial(factory):
    """Does all that comes before an agent's work, and runs its first command."""
    room = CleanRoom(POLICY.sandbox, POLICY.grading, factory.start)
    sandbox = await room.use()
    await sandbox.write("task.txt", b"A sample's file.")
    await room.hand_over()
    assert (await sandbox.run(["true"])).status == 0
    return room


def large_workspace():
    async def measure(empty, large):
        times = {empty: [], large: []}
        async with (
            NamespaceFactory(SandboxRules(workspace=empty), HiddenPaths([])) as first,
            NamespaceFactory(SandboxRules(workspace=large), HiddenPaths([])) as second,
        ):
            began = time.perf_counter()
            await second.open()
            copy_seconds = time.perf_counter() - began
            for factory in (first, second) * STARTS:
                began = time.perf_counter()
                room = await start_trial(factory)
                times[factory.rules.workspace].append(time.perf_counter() - began)
                await room.close()
        return median(times[empty]), median(times[large]), copy_seconds

    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as large:
        for number in range(10_000):
            file = Path(large, f"d{number // 100}", f"f{number}.py")
            file.parent.mkdir(exist_ok=True)
            file.write_text("x = 1\n" * 200)
        bare, full, copy_seconds = anyio.run(measure, Path(empty), Path(large))
    return (
        f"{full / bare:.2f} times an empty one ({full * 1000:.0f} ms against {bare * 1000:.0f} ms "
        f"to start with 10,000 files, after {copy_seconds:.1f} s once a run to copy them)"
    )


def memory_each():
    async def measure():
        async with NamespaceFactory(SandboxRules(), HiddenPaths([])) as factory:
            await factory.open()
            free = psutil.virtual_memory().available
            live = [await start_trial(factory) for _ in range(LIVE_SANDBOXES)]
            machine = free - psutil.virtual_memory().available
            children = psutil.Process().children(recursive=True)
            resident = sum(child.memory_info().rss for child in children)
            for room in live:
                await room.close()
        return machine / LIVE_SANDBOXES / 1e6, resident / LIVE_SANDBOXES / 1e6

    machine, resident = anyio.run(measure)
    return (
        f"{machine:.1f} MB of the machine's memory for each of {LIVE_SANDBOXES} live sandboxes "
        f"({resident:.1f} MB resident, which counts shared libraries again for each)"
    )
