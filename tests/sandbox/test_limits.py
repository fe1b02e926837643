import pytest

from inspect_proctor.sandbox.interface import FileEntry, Placement
from inspect_proctor.sandbox.namespace.channel import SandboxLostError
from inspect_proctor.sandbox.programs import cgroups

pytestmark = pytest.mark.anyio

HOLD = "python -c 'import time; x = b\"x\" * ({} << 20); time.sleep({})'"


async def test_work_within_the_limits_is_untouched(start):
    sandbox = await start(memory="128MiB", disk="256MiB", processes=32)
    work = f"head -c 200M /dev/zero > big && {HOLD.format(64, 0.1)} && seq 100 | xargs -n1 -P8 true"
    assert (await sandbox.sh(work)).status == 0
    await sandbox.close()
    assert sandbox.limits_hit == set()


async def test_memory_shared_by_forked_workers_counts_once(start):
    sandbox = await start(memory="128MiB")
    program = "import os, time; x = b'x' * (64 << 20); os.fork(); os.fork(); time.sleep(0.3)"
    assert (await sandbox.run(["python", "-c", program])).status == 0
    assert sandbox.limits_hit == set()


@pytest.mark.parametrize(
    "command",
    [f"{HOLD.format(400, 30)} | cat", f"for n in 1 2 3 4; do {HOLD.format(50, 1.5)} & done; wait"],
    ids=["one process behind a pipe", "several processes"],
)
async def test_the_memory_limit_binds_and_is_named(start, command):
    sandbox = await start(memory="128MiB")
    assert not (await sandbox.sh(command, timeout=20)).timed_out
    assert sandbox.limits_hit == {"memory"}
    assert (await sandbox.sh("echo alive")).output == "alive\n"


async def test_a_kill_by_the_agent_is_not_taken_for_the_memory_limit(start):
    sandbox = await start(memory="128MiB")
    assert (await sandbox.sh("kill -9 $$")).status == 137
    await sandbox.close()
    assert sandbox.limits_hit == set()


@pytest.mark.parametrize("place", ["/workspace", "/tmp", "/dev/shm"])
async def test_the_disk_limit_binds_and_is_named(start, tree, place):
    sandbox = await start(disk="8MiB", workspace=tree("seed", {"a": ""}))
    result = await sandbox.sh(
        f"head -c 20M /dev/zero > {place}/big 2> /dev/null; wc -c < {place}/big"
    )
    assert int(result.output) <= 8 * 2**20
    assert sandbox.limits_hit == {"disk"}


@pytest.mark.parametrize("overlay", [True, False])
async def test_a_full_workspace_is_named_and_gets_room_for_grading(start, tree, overlay):
    sandbox = await start(disk="1MiB", workspace=tree("seed", {"a": ""}), overlay=overlay)
    await sandbox.sh("cat /dev/zero > big 2> /dev/null")
    assert sandbox.limits_hit == {"disk"}
    with pytest.raises(OSError, match="No space"):
        await sandbox.write("test", b"x" * 10_000)
    await sandbox.make_room()
    await sandbox.write("test", b"x" * 10_000)


async def test_a_link_that_cannot_be_made_does_not_end_the_sandbox(start):
    sandbox = await start()
    with pytest.raises(SandboxLostError, match="/usr/new"):
        await sandbox.put([Placement("/usr/new", FileEntry("link", 0o777, 0, "/usr/new"))])
    assert (await sandbox.sh("echo alive")).output == "alive\n"


async def test_the_process_limit_binds_and_is_named(start):
    sandbox = await start(processes=20)
    await sandbox.sh("for n in $(seq 100); do sleep 600 & done")
    assert 10 < len(await sandbox.processes()) <= 20
    await sandbox.close()
    assert sandbox.limits_hit == {"processes"}


async def test_a_process_that_keeps_changing_its_pid_is_ended(start):
    sandbox = await start(processes=64)
    await sandbox.sh("sleep 600 &")
    for spare in (await sandbox.processes(), []):
        hopper = "import os\nwhile True:\n  open('beat', 'w').close()\n  os.fork() and os._exit(0)"
        await sandbox.run(["python", "-c", hopper])
        await sandbox.end_processes(spare)
        assert await sandbox.processes() == spare
        assert (await sandbox.sh("rm beat; sleep 0.1; ls")).output == ""


async def test_endless_output_is_cut_to_its_tail(start):
    sandbox = await start()
    result = await sandbox.sh("head -c 50M /dev/urandom; echo end", keep=1000)
    assert len(result.output) <= 1000 and result.output.endswith("end\n")
    assert (await sandbox.sh("yes", timeout=0.3, keep=1000)).timed_out


async def test_a_pipe_in_a_files_place_does_not_hang_the_sandbox(start):
    sandbox = await start()
    await sandbox.sh("mkfifo answer")
    assert await sandbox.read("answer", 100) == b""
    with pytest.raises(OSError, match="No such device"):
        await sandbox.write("answer", b"text")


@pytest.mark.parametrize("overlay", [True, False])
async def test_a_copy_has_the_same_files_and_goes_its_own_way(host, tree, overlay):
    seed = tree("seed", {"same/a": "a", "edited": "old", "gone/b": "b", "swapped/c": "c"})
    sandboxes = await host(workspace=seed, overlay=overlay, disk="16MiB")
    sandbox = await sandboxes.start()
    made = await sandbox.sh(
        "echo new > edited; rm -r gone swapped; ln -s same swapped; echo t > one; ln one twin; "
        "truncate -s 1G sparse; echo x >> sparse; echo h > ~/h; "
        "printf x > \"$(printf 'a\\377\\nb')\"; "
        "mkdir locked; echo l > locked/l; chmod 500 locked"
    )
    assert made.status == 0
    copy = await sandbox.copy(beside=False)
    copy.sh = lambda script: copy.run(["sh", "-c", script])
    listing = "find . ~ ! -type d -printf '%p %y %m %s %n %l\\n' | sort; tail -c9 sparse locked/l"
    assert (await copy.sh(listing)).output == (await sandbox.sh(listing)).output
    await copy.sh("touch mine")
    assert (await sandbox.sh("ls mine")).status != 0


def test_version_2_groups_go_beside_our_own_where_the_controllers_are(tmp_path):
    (tmp_path / "app.slice/terminal.scope").mkdir(parents=True)
    membership = "0::/app.slice/terminal.scope\n"
    assert cgroups.parents(membership, tmp_path) == {}
    (tmp_path / "app.slice/cgroup.subtree_control").write_text("cpu memory pids\n")
    parent = tmp_path / "app.slice"
    assert cgroups.parents(membership, tmp_path) == {"memory": parent, "pids": parent}
