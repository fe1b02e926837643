"""A sandbox whose root is an image."""

import os
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from support import tar_files

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.images import prepare_image
from inspect_proctor.sandbox.images.archives import ImageArchive
from inspect_proctor.sandbox.images.cache import ImageCache

pytestmark = pytest.mark.anyio


async def said(sandbox, script):
    result = await sandbox.sh(script)
    assert result.status == 0, result.errors
    return result.output.split()


@pytest.mark.parametrize("pack", [tar_files.saved, tar_files.oci])
async def test_an_archive_gives_its_layers_environment_and_folder(image, starter, tmp_path, pack):
    first = tar_files.tar(root=image({"app/old": "", "app/kept": "", "opt/a/stale": ""}))
    second = tar_files.tar(
        tar_files.member("app/.wh.old"),
        tar_files.member("opt/a/new"),
        tar_files.member("opt/.wh..wh..opq"),
    )
    config = {"Env": ["PATH=/bin", "A=1=2", "B=image"], "WorkingDir": "/app", "Cmd": ["serve"]}
    (tmp_path / "image.tar").write_bytes(pack([first, second], config))
    sandbox = await starter(image=tmp_path / "image.tar")(environment=(("B", "task"),))

    assert await said(sandbox, "pwd; ls; ls /opt/a; echo $A $B $HOME; id -un") == [
        *("/app", "kept", "new", "1=2", "task", "/root", "root")
    ]
    assert await sandbox.read("kept", 10) == b""
    assert sandbox.proof == {"files": 0, "processes": 0, "interfaces": ["lo"]}


async def test_each_trial_writes_anywhere_and_the_next_sees_none_of_it(image, starter):
    root = image({"etc/motd": "first"})
    start = starter(image=root)
    one = await start()
    await said(
        one, "chmod 0 /etc/motd; echo x > /etc/motd; echo > /new; chown 5:5 /new; rm /bin/ls"
    )
    assert await said(one, "cat /etc/motd") == ["x"]
    assert await said(await start(), "cat /etc/motd; test ! -e /new; ls /bin/ls") == [
        "first/bin/ls"
    ]
    assert (root / "etc/motd").read_text() == "first"


async def test_a_sandbox_that_was_started_ahead_is_as_new_as_any(image, starter):
    start = starter(image=image())
    for mark in "aaaabb":
        sandbox = await start(environment=(("MARK", mark),))
        assert await said(sandbox, "test ! -e /used && touch /used && echo $MARK") == [mark]


async def test_root_has_no_power_beyond_its_files(image, starter):
    sandbox = await starter(image=image(programs="mount unshare mknod"))()
    assert await said(sandbox, "id -u") == ["0"]
    for attempt in (
        "mount -t tmpfs none /tmp",
        "mount -o remount,rw /proc/1",
        "unshare -U true",
        "mknod /tmp/null c 1 3",
        "echo 1 > /proc/sys/user/max_user_namespaces",
        "echo 1000 > /proc/1/oom_score_adj",
        "cat /proc/1/environ",
        "ls /proc/1/root/",
        "ls /usr/bin/python3",
    ):
        assert (await sandbox.sh(attempt)).status, attempt
    status = (await sandbox.sh("kill -9 1; cat /proc/self/status")).output
    assert re.findall(r"Cap(?:Eff|Bnd):\s0*(\w+)", status) == ["3b", "3b"]


async def test_nothing_hints_at_a_test(image, starter):
    sandbox = await starter(image=image())()
    seen = await said(sandbox, "env; cat /proc/self/mountinfo /proc/1/cmdline /etc/host*; ls -a /")
    assert not re.search("proctor|inspect|eval|bench|pytest|python", " ".join(seen), re.IGNORECASE)


async def test_another_user_keeps_to_what_the_image_allows_it(image, starter, tmp_path):
    own = {"uid": 1234, "gid": 1234}
    layer = tar_files.tar(
        tar_files.member("srv/flag", "secret", mode=0o600),
        tar_files.folder("vault", mode=0o700),
        tar_files.member("vault/key", "secret"),
        tar_files.member("app/check.sh", "exit 1"),
        tar_files.member("app/answer.txt", "", **own),
        tar_files.folder("home/dev", **own),
        root=image(),
    )
    (tmp_path / "image.tar").write_bytes(tar_files.saved([layer], {"User": "dev"}))
    start = starter(image=tmp_path / "image.tar")
    assert await said(await start(user="root"), "cat /srv/flag /vault/key") == ["secretsecret"]

    sandbox = await start()
    work = "id -u; id -un; echo 1 > /app/answer.txt; echo 2 > ~/a; echo 3 > /tmp/b"
    assert await said(sandbox, work) == ["1234", "dev"]
    for attempt in ("cat /srv/flag", "cat /vault/key", "echo > /app/check.sh", "chmod 777 /app"):
        assert (await sandbox.sh(attempt)).status, attempt
    copy = await sandbox.copy(beside=False)
    read = await copy.run(["cat", "/app/answer.txt", "/home/dev/a", "/tmp/b"])
    await copy.close()
    assert read.output.split() == ["1", "2", "3"]


async def test_a_copy_has_what_was_written_and_lacks_what_was_removed(image, starter):
    sandbox = await starter(image=image({"gone/a": "", "app/a": "", "app/b": ""}))()
    await said(sandbox, "rm -r /gone /app/a; echo 1 > /etc/new; echo 2 > /dev/shm/x")
    copy = await sandbox.copy(beside=False)
    result = await copy.run(["sh", "-c", "cat /etc/new /dev/shm/x; ls /app; ls /gone"])
    await copy.close()
    assert (result.output.split(), result.status) == (["1", "2", "b"], 2)


async def test_workspace_mounts_and_read_only_hold(image, starter, tmp_path):
    for path in ("work/main.c", "data/table", "data/gold"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text("x")
    root = image({"srv/a:b/deps": "", "srv/solution": ""})
    (root / "app").symlink_to("/srv/a:b")
    start = starter(
        private=[tmp_path / "data/gold", root / "srv/solution"],
        image=root,
        workspace=tmp_path / "work",
        mounts=[tmp_path / "data"],
        read_only=True,
    )
    sandbox = await start(working_dir="/app")
    assert await said(sandbox, f"touch early; ls . /srv {tmp_path}/data") == [
        *(".:", "deps", "early", "main.c", "/srv:", "a:b", f"{tmp_path}/data:", "table")
    ]
    await sandbox.set_read_only(True)
    for attempt in ("touch late", "rm deps", "mv /srv /old", f"touch {tmp_path}/data/new"):
        assert (await sandbox.sh(attempt)).status, attempt
    await said(sandbox, "touch /etc/elsewhere")
    with pytest.raises(InputError, match="read_only locks the working folder"):
        await starter(image=root, read_only=True)()


async def test_limits_bind(image, starter):
    sandbox = await starter(image=image(), disk="2MiB", memory="16MiB", processes=8)()
    assert (await sandbox.sh("head -c 4000000 /dev/zero > /etc/large")).status
    assert (await sandbox.sh("for n in 1 2 3 4 5 6 7 8 9; do sleep 9 & done")).status
    await sandbox.end_processes(spare=[])
    assert (await sandbox.run(["bash", "-c", "x=y; while :; do x=$x$x; done"])).status
    assert sandbox.limits_hit == {"disk", "memory", "processes"}


@pytest.mark.parametrize("programs", ["git cp cut grep sed sort", ""])
async def test_history_is_pruned_once_with_the_images_git_or_the_hosts(image, starter, programs):
    root = image({"app/a": "bug"}, programs)
    script = """git init -q; git add a; git commit -qm one; git checkout -qb fix
    echo fixed > a; git commit -qam two; git rev-parse HEAD; git checkout -q -"""
    who = {f"GIT_{x}_{y}": "a@b" for x in ("AUTHOR", "COMMITTER") for y in ("NAME", "EMAIL")}
    fix = subprocess.check_output(script, shell=True, cwd=root / "app", env=os.environ | who)
    loose = f"/app/.git/objects/{fix[:2].decode()}/{fix[2:].decode().strip()}"
    await said(await starter(image=root, git_history="keep")(), f"test -e {loose}")

    for _ in range(2):
        sandbox = await starter(image=root)()
        await said(sandbox, f"test ! -e {loose} && test ! -e /app/.git/refs/heads/fix")
        assert len(await said(sandbox, "ls /app/.git/objects/pack/*.pack")) == 1
    assert len(list(ImageCache().folder.glob("*/root"))) == 2
    if programs:
        assert await said(sandbox, "git -C /app log --all --format=%s") == ["one"]


async def test_the_cache_gives_up_what_is_old_or_unfinished_and_never_what_is_in_use(monkeypatch):
    async def prepared(name, cache, age=0):
        Path(name).write_bytes(tar_files.tar(tar_files.member(f"bin/{name}")))
        image = await prepare_image.prepare(ImageArchive(Path(name)), cache, "", "keep")
        os.utime(cache.folder / image.key, (time.time() - age * 86400,) * 2)

    def cached():
        return {path.name for path in ended.folder.glob("*/root/bin/*")}

    monkeypatch.setattr("inspect_proctor.sandbox.images.cache.MIN_FREE_BYTES", 0)
    with closing(ImageCache()) as ended, closing(ImageCache()) as running:
        ended.open()
        await prepared("used", running, age=40)
        for name, age in (("recent", 20), ("old", 40)):
            await prepared(name, ended, age)
        ended.close()
        (ended.root("0" * 32) / "bin/unfinished").mkdir(parents=True)
        (ended.folder / f"names/{'0' * 32}.lock").touch()
        (users_own := ended.folder / ("1" * 32)).mkdir()
        await prepared("new", running)
        assert cached() == {"used", "recent", "new"}
        monkeypatch.setattr("inspect_proctor.sandbox.images.cache.MIN_FREE_BYTES", 2**60)
        await prepared("newer", running)
        assert cached() == {"used", "new", "newer"} and users_own.exists()


async def test_a_changed_folder_is_unpacked_again(image, starter):
    root = image({"version": "1"})
    await starter(image=root)()
    (root / "version").write_text("2")
    assert await said(await starter(image=root)(), "cat /version") == ["2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a tar file" * 100, "is not a tar file"),
        (b"", "is not a tar file"),
        (
            tar_files.tar(tar_files.member("rootfs/bin/sh")),
            "no /bin or /usr. At its top is 'rootfs'",
        ),
        (tar_files.tar(tar_files.member("manifest.json", "[{}, {}]")), "holds 2 images"),
        (tar_files.tar(tar_files.member("manifest.json", "[1]")), "manifest is not one of"),
        (tar_files.saved([], architecture="s390x"), "made for linux/s390x"),
        (tar_files.saved([], {"Env": 5}), "config.Env in its configuration"),
        (
            tar_files.saved([tar_files.tar(tar_files.folder("bin"))], {"User": "eve"}),
            "has no user 'eve'",
        ),
        (
            tar_files.saved([tar_files.tar(tar_files.folder("bin"))], {"Entrypoint": ["/up"]}),
            "entrypoint to run",
        ),
        (
            tar_files.saved(
                [
                    tar_files.tar(
                        tar_files.folder("bin"),
                        tar_files.member("etc/sudoers", "7 ALL=NOPASSWD:ALL"),
                    )
                ],
                {"User": "7"},
            ),
            "use sudo",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_unusable_image_is_refused_with_its_cause(starter, tmp_path, content, cause):
    (tmp_path / "image.tar").write_bytes(content)
    with pytest.raises(InputError, match=f"(?s)(image.tar|compose.yaml).*{cause}"):
        await starter(image=tmp_path / "image.tar")()
