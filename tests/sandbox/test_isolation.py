import os
import re
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from support.processes import eventually, running

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.namespace.channel import SandboxLostError

pytestmark = pytest.mark.anyio

PLACES = ["/workspace", "/home/user", "/tmp", "/var/tmp", "/dev/shm", "/", "/run"]


@pytest.mark.parametrize("overlay", [True, False])
async def test_no_trial_sees_anothers_files_and_the_seed_is_never_changed(host, tree, overlay):
    seed = tree("seed", {"kept.txt": "old", "src/gone.txt": "old"})
    sandboxes = await host(workspace=seed, overlay=overlay)
    first, concurrent = await sandboxes.start(), await sandboxes.start()
    marks = " ".join(f"{place}/mark" for place in PLACES)
    changes = f"touch {marks} && echo new > kept.txt && rm -r src && mkdir src"
    assert (await first.sh(changes)).status == 0
    assert (await first.sh(f"ls {marks} | wc -l; cat kept.txt")).output == f"{len(PLACES)}\nnew\n"
    await first.close()

    for other in (concurrent, await sandboxes.start()):
        assert (await other.sh(f"ls {marks}; cat kept.txt src/gone.txt")).output == "oldold"
        assert other.proof["processes"] == 0
    assert (seed / "kept.txt").read_text() == (seed / "src/gone.txt").read_text() == "old"


async def test_a_background_server_lasts_and_only_its_own_trial_reaches_it(host):
    sandboxes = await host()
    own, other = await sandboxes.start(), await sandboxes.start()
    await own.sh("echo hello > page; python -m http.server 80 --bind 127.0.0.1 &")
    fetch = "python3 -c 'import urllib.request as u; print(u.urlopen(\"http://localhost/page\").read())'"
    # Twice, since the server logs each request to the pipe of a command that has long ended.
    result = await own.sh(f"until {fetch}; do sleep 0.05; done; {fetch}", timeout=60)
    assert result.output.count("hello") == 2
    assert "refused" in (await other.sh(fetch)).errors


async def test_the_hosts_sockets_are_out_of_reach(start):
    name = f"\0{uuid.uuid4()}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(name)
        unix.listen()
        sandbox = await start()
        for attempt in (
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({name!r})",
        ):
            program = ["python3", "-c", f"import socket; {attempt}"]
            assert subprocess.run(program).returncode == 0
            assert "refused" in (await sandbox.run(program)).errors


async def test_the_hosts_environment_and_files_are_hidden(start, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2")
    sandbox = await start()
    looked = await sandbox.sh("env; cat /proc/*/environ /proc/*/cmdline")
    assert "PATH=" in looked.output and "hunter2" not in looked.output
    for path in (tmp_path, sys.prefix + "/pyvenv.cfg", __file__, "/etc/shadow"):
        assert (await sandbox.run(["ls", str(path)])).status != 0
    assert "No module" in (await sandbox.sh("python -c 'import inspect_ai'")).errors


async def test_nothing_hints_at_a_test(start, tree):
    sandbox = await start(workspace=tree("eval-benchmark", {"a": ""}))
    result = await sandbox.sh(
        "hostname; id; env; cat /proc/*/cmdline /proc/*/comm /proc/self/mountinfo "
        "/proc/self/cgroup /etc/passwd /etc/hosts /etc/profile; "
        "ls -l /proc/self/fd / /run/bin /home /tmp; find / -xdev"
    )
    assert "/sbin/init" in result.output
    assert not re.findall("(?i)proctor|inspect|eval|benchmark|redacted|sandbox", result.output)


async def test_private_paths_are_absent_under_a_mount_and_in_the_workspace(start, tree):
    project = tree(
        "project",
        {
            "data/public.txt": "public",
            "data/answers.jsonl": "gold",
            "evals/task.py": "gold",
            "runs/old/proctor-run.json": "gold",
            "runs/old/journal.jsonl": "gold",
            "logs/2026-01-01T00-00-00_task_abc.eval": "gold",
            "notes/a.txt": "",
            "notes/b.txt": "",
            "notes/stray.eval": "gold",
            "proctor.toml": "gold",
        },
    )
    project.chmod(0o700)
    sandbox = await start(
        mounts=[project],
        workspace=project,
        private=[project / "data/answers.jsonl"],
        task_folders=[project / "evals"],
    )
    for folder in (project, "/workspace"):
        listed = await sandbox.sh(f"cd {folder}; find . -type f | sort; cat data/public.txt")
        assert listed.output == "./data/public.txt\n./notes/a.txt\n./notes/b.txt\npublic"
    assert "answers" not in (await sandbox.sh("cat /proc/self/mountinfo")).output
    assert "Read-only" in (await sandbox.sh(f"touch {project}/new")).errors


async def test_a_workers_copy_of_a_mount_is_shown_where_the_user_has_it(start, tree):
    sandbox = await start(mounts=[tree("_root_/opt/data", {"a": "shown"})])
    assert (await sandbox.sh("cat /opt/data/a; grep _root_ /proc/self/mountinfo")).output == "shown"


async def test_the_harnesss_packages_are_absent_under_a_mount(start, tree, monkeypatch):
    folder = tree("opt", {"lib/site-packages/data.txt": "gold", "lib/other.txt": ""})
    search = f"find {folder} -type f"
    assert "data.txt" in (await (await start(mounts=[folder])).sh(search)).output
    monkeypatch.syspath_prepend(folder / "lib/site-packages")
    assert (await (await start(mounts=[folder])).sh(search)).output == f"{folder}/lib/other.txt\n"


@pytest.mark.parametrize(
    "folder", ["/", "/tmp", "/etc", "/proc/sys", "/no/such/folder", sys.prefix]
)
async def test_a_mount_that_cannot_be_shown_is_refused(start, folder):
    with pytest.raises(InputError, match=r"sandbox\.mounts"):
        await start(mounts=[folder])


async def test_system_folders_cannot_be_swapped_for_the_agents_own(start, tree):
    tools = tree("opt/tools", {"check": "real"})
    sandbox = await start(mounts=[tools])
    for folder in ("/bin", "/lib", "/etc", "/run", "/run/bin", "/usr", tools, tools.parent):
        assert (
            await sandbox.sh(f'python -c \'import os; os.rename("{folder}", "{folder}2")\'')
        ).status
    assert (
        await sandbox.sh("touch /etc/ld.so.preload || touch /run/bin/sh || touch /dev/x")
    ).status


async def test_an_agent_has_no_power_over_init_or_the_kernel(start):
    sandbox = await start()
    await sandbox.sh("kill -INT 1; kill -TERM 1; kill -STOP 1; kill -KILL 1; kill -KILL -1")
    add_key = {"x86_64": 248, "aarch64": 217}[os.uname().machine]
    for attempt in (
        "open('/proc/1/mem', 'rb')",
        "os.listdir('/proc/1/fd')",
        "resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))",
        "open('/proc/sys/kernel/core_pattern', 'w')",
        "assert libc.unshare(0x10000000) == 0",
        f"assert libc.syscall({add_key}, b'user', b'note', b'x', 1, -2) > 0",
    ):
        program = f"import ctypes, os, resource; libc = ctypes.CDLL(None); {attempt}"
        assert re.search(
            "Permission|Assertion|Read-only", (await sandbox.run(["python", "-c", program])).errors
        )
    assert "CapEff:\t0000000000000000" in (await sandbox.sh("cat /proc/self/status")).output


async def test_no_process_outlives_its_sandbox(start):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    sandbox = await start()
    await sandbox.sh(f"(setsid nohup sleep {marker} > /dev/null 2>&1 &) &")
    (pid,) = eventually(lambda: running(f"sleep\0{marker}")[-1:])
    assert Path(f"/proc/{pid}").stat().st_uid != 0
    await sandbox.close()
    assert not running(marker)


async def test_a_keeper_that_is_killed_is_named_and_its_folder_is_removed(host):
    sandboxes = await host()
    await (await sandboxes.start()).close()
    sandboxes._process.kill()
    with pytest.raises(SandboxLostError, match="keeper stopped answering"):
        await sandboxes.start()
    await sandboxes.close()
    assert not sandboxes.seed.parent.exists()


def test_nothing_outlives_a_killed_harness(tree):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    harness = f"""
import anyio, os
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox.namespace.factory import NamespaceFactory
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
async def main():
    rules = SandboxRules(workspace={str(tree("seed", {"a/b": ""}))!r})
    host = NamespaceFactory(rules, HiddenPaths([]))
    async def work():
        await (await host.start()).run(["sleep", os.environ["MARKER"]])
    async with anyio.create_task_group() as group:
        for _ in range(30):
            group.start_soon(work)
anyio.run(main)
"""
    with tempfile.TemporaryDirectory() as scratch:
        environment = {**os.environ, "MARKER": marker, "TMPDIR": scratch}
        process = subprocess.Popen([sys.executable, "-c", harness], env=environment)
        # As soon as the first is up, so that the others are caught in the middle of starting.
        eventually(lambda: running(marker))
        assert os.listdir(scratch)
        process.kill()
        process.wait()
        eventually(lambda: not running(marker) and not running(scratch) and not os.listdir(scratch))
