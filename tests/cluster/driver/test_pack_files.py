import os
import secrets

import pytest

from inspect_proctor.cluster.driver import pack_files
from inspect_proctor.cluster.driver.job import _build_contexts
from inspect_proctor.cluster.driver.pack_files import BundleContents, FileBundle
from inspect_proctor.cluster.driver.ray_client import check_address
from inspect_proctor.cluster.protocol import MessageDecoder, encode
from inspect_proctor.cluster.worker.local_files import LocalFiles
from inspect_proctor.errors import InputError
from inspect_proctor.vault.named_files import sandbox_folders


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def test_a_nodes_copy_has_the_task_and_its_links_and_none_of_its_secrets_or_results(tmp_path):
    task, repo = tmp_path / "task", tmp_path / "task/repo"
    write(tmp_path, "far/data.csv", "far/other.csv", "far/gold")
    write(task, "task.py", ".dockerignore", ".env", ".git/config", "env/pyvenv.cfg", "logs/a.eval")
    write(task, "runs/a/proctor-run.json", "repo/.git/HEAD", "repo/go.sh")
    (task / "data.csv").symlink_to(tmp_path / "far/data.csv")
    (task / "loop").symlink_to(task)
    (repo / "out").symlink_to("../../far/gold")
    (repo / "go.sh").chmod(0o775)
    os.link(repo / "go.sh", repo / "twin.sh")
    os.mkfifo(repo / "pipe")

    bundle = FileBundle(BundleContents(named=frozenset([repo]), code_folders=frozenset([task])))
    local_files = LocalFiles(secrets.token_hex(8))
    local_files.unpack(0, bundle.read)
    there = local_files.local_path(tmp_path)
    files = set()
    for folder, _, names in os.walk(there):
        files.update(os.path.relpath(f"{folder}/{name}", there) for name in names)
    assert files == {
        "far/data.csv",
        *(f"task/{name}" for name in ("task.py", ".dockerignore", "data.csv")),
        *(f"task/repo/{name}" for name in (".git/HEAD", "go.sh", "twin.sh", "out")),
    }
    assert (there / "task/data.csv").resolve() == there / "far/data.csv"
    assert os.readlink(there / "task/repo/out") == "../../far/gold"
    assert (there / "task/repo/twin.sh").read_text() == "repo/go.sh"
    assert (there / "task/repo/go.sh").stat().st_mode & 0o777 == 0o775


def test_a_task_in_a_huge_folder_is_refused_before_anything_is_packed(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(pack_files.MAX_CODE_FOLDER_BYTES + 1)
    with pytest.raises(InputError, match="Give the task a folder of its own"):
        FileBundle(BundleContents(code_folders=frozenset([tmp_path])))


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_messages_come_whole_however_the_stream_is_cut(size):
    sent, decoder = [None, b"x" * 300, {"a": 1}], MessageDecoder()
    data = b"".join(map(encode, sent))
    received = []
    for start in range(0, len(data), size):
        received += decoder.feed(data[start : start + size])
    assert received == sent


@pytest.mark.parametrize("address", ["local", "", "head", "http://head:8265", "head:port", "a:1/b"])
def test_what_is_no_running_clusters_address_is_refused(address):
    with pytest.raises(InputError, match="auto, HOST:6379 or ray://HOST:10001"):
        check_address(address)


def test_a_dockerfile_in_a_home_folder_is_refused_however_the_home_is_reached(
    tmp_path, monkeypatch
):
    write(tmp_path, "real/Dockerfile", "real/project/Dockerfile")
    (tmp_path / "link").symlink_to("real")
    monkeypatch.setenv("HOME", str(tmp_path / "link"))
    assert _build_contexts({tmp_path / "real/project/Dockerfile"}) == {tmp_path / "real/project"}
    with pytest.raises(InputError, match="a home or temporary folder is never sent"):
        _build_contexts({tmp_path / "real/Dockerfile"})


def test_a_sandbox_decrypted_from_a_vault_is_not_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    decrypted = sandbox_folders.cache_folder() / "0123/env/compose.yaml"
    assert _build_contexts({decrypted, tmp_path / "own/Dockerfile"}) == {tmp_path / "own"}
