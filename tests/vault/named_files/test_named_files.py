import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

from inspect_proctor import Policy, ProctorError, seal, vault_dataset
from inspect_proctor.leaks.vault_labels import Pins
from inspect_proctor.policy.defaults import defaults_of
from inspect_proctor.runner import load_task
from inspect_proctor.runner.fingerprint.recipe import Recipe
from inspect_proctor.vault.items import draw
from inspect_proctor.vault.named_files import read_files as named_files
from inspect_proctor.vault.named_files.references import Reference, bytes_of, reads_as_path

STORED = Path(__file__).parents[2] / "formats"
BINARY = bytes(range(256))
SUMS = """def total(rng):
    a, b = rng.randrange(10**6), rng.randrange(10**6)
    return f"What is {a} + {b}?", str(a + b)
"""


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_an_item_runs_the_same_once_its_files_are_gone(vault_cli):
    write({"own/test.py": "assert 1\r\n", "own/data/a/b.bin": BINARY, "own/up.sh": "echo up > up"})
    files = {"test.py": "own/test.py", "default:data": "own/data", "word": "later"}
    row = {"question": "Mend it.", "files": files, "setup": "own/up.sh"}
    message = vault_cli("add", vault_cli.write([row])).out
    assert "Took in 3 files" in message and "originals are still in the clear" in message
    shutil.rmtree("own")
    write({"later": "A file of the host."})
    found = {}

    @solver
    def read_files():
        async def solve(state, generate):
            for name in ("test.py", "data/a/b.bin", "word", "up"):
                found[name] = await sandbox().read_file(name, text=False)
            return state

        return solve

    task = Task(vault_dataset(vault_cli.path), solver=read_files(), sandbox="local")
    eval(task, model="mockllm/model", display="none", log_dir="logs")
    assert list(found.values()) == [b"assert 1\r\n", BINARY, b"later", b"up\n"]


def test_pictures_and_documents_are_held_with_their_types_and_names(vault_cli):
    write({"a.jpg": BINARY, "b.pdf": b"%PDF"})
    parts = [{"type": "image", "image": "a.jpg"}, {"type": "document", "document": "b.pdf"}]
    vault_cli.add([{"input": [{"role": "user", "content": parts}]}])
    image, document = vault_dataset(vault_cli.path)[0].input[0].content
    assert image.image == f"data:image/jpeg;base64,{base64.b64encode(BINARY).decode()}"
    assert (document.filename, document.mime_type) == ("b.pdf", "application/pdf")
    assert bytes_of(document.document) == b"%PDF"


_LIST_SANDBOX = """
import json, sys
from pathlib import Path
from inspect_proctor.vault.items import draw
from inspect_proctor.vault.storage import vault_file

vault = vault_file.open_vault(Path(sys.argv[1]), None)
(drawn,) = draw.stored_items(vault, vault.contents.latest, ["holdout"], "sample")
top = Path(drawn.fields["sandbox"][1]).parents[1]
modes = {str(x.relative_to(top)): x.stat().st_mode & 0o777 for x in top.rglob("*") if x.is_file()}
print(json.dumps([str(top), top.parent.stat().st_mode & 0o777, modes]))
"""
_VAULT_TASK = """from inspect_ai import Task, task
from inspect_proctor import vault_dataset

@task
def held():
    return Task(dataset=vault_dataset({vault!r}, split="public"))
"""
SANDBOX = {
    "own/env/compose.yaml": "services: {default: {build: ../image, volumes: ['./data:/data']}}",
    "own/env/data/rows.csv": "1,2",
    "own/image/Dockerfile": "FROM a\nCOPY --chown=1 run.sh \\\n *.txt /\nCOPY --from=b /x /\n",
    "own/image/run.sh": "true",
    "own/image/needs.txt": "numpy",
}


def test_a_sandbox_is_on_disk_for_its_owner_alone_and_only_during_the_run(vault_cli, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    write(SANDBOX | {"own/image/answers.csv": "The sandbox does not need this."})
    Path("own/image/run.sh").chmod(0o700)
    vault_cli.add([{"question": "Look.", "sandbox": ["docker", "own/env/compose.yaml"]}])
    shutil.rmtree("own")
    printed = subprocess.check_output([sys.executable, "-c", _LIST_SANDBOX, vault_cli.path])
    top, mode, modes = json.loads(printed)
    assert modes == {x[4:]: 0o755 if x.endswith(".sh") else 0o644 for x in SANDBOX}
    assert mode == 0o700 and not Path(top).exists()


def test_an_export_brings_its_sandbox(vault_cli):
    write(SANDBOX)
    vault_cli.add([{"question": "Look.", "sandbox": ["docker", "own/env/compose.yaml"]}], "public")
    shutil.rmtree("own")
    vault_cli("export", "out/public.jsonl")
    (sample,) = json_dataset("out/public.jsonl", FieldSpec(sandbox="sandbox"))
    assert (Path(sample.sandbox.config).parent / "../image/needs.txt").read_text() == "numpy"
    assert vault_cli.json("add", "out/public.jsonl", "--split", "public")["known"] == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"files": {"a": "gone.py"}}, "files names gone.py, which is not in"),
        ({"setup": "scripts/gone"}, "setup names scripts/gone"),
        ({"sandbox": ["docker", "compose.yaml"]}, "sandbox names compose.yaml"),
        ({"sandbox": ["docker", "Dockerfile"]}, "gone.txt, which is missing"),
        ({"files": {"a": "both.txt"}}, "differ, and either could be meant"),
        ({"files": {"a": "large.txt"}}, "over the limit"),
        ({"files": {"a": "data:;base64,A"}}, "damaged data URL"),
    ],
)
def test_a_file_that_cannot_be_taken_in_is_refused_with_its_row(vault_cli, monkeypatch, row, cause):
    monkeypatch.setattr(named_files, "MAX_FILE_BYTES", 99)
    write({"both.txt": "a", "in/both.txt": "b", "large.txt": "a" * 100})
    write({"Dockerfile": "FROM a\nCOPY gone.txt /\n"})
    file = vault_cli.write([1, {"question": "Look.", **row}], "in/items.jsonl")
    message = vault_cli("add", file, status=2).err
    assert "line 2" in message and cause in message
    assert not vault_cli.items()


def test_no_item_can_hold_the_vaults_key(vault_cli):
    file = vault_cli.write([{"question": "Look.", "files": {"a": str(vault_cli.key)}}])
    assert "holds the vault's key" in vault_cli("add", file, status=2).err


@pytest.mark.parametrize(
    ("column", "name", "value", "is_path"),
    [
        *(("files", "a.py", x, True) for x in ("t.py", "my tests/t (1).py", "tests/hidden", "~/a")),
        ("files", "box:/app/fixtures", "fixtures", True),
        ("files", ".", "fixtures", True),
        *(("files", "a.py", x, False) for x in ("", "hello", "3.14", "1/2", "x = a.py", "t.py\n")),
        ("files", "host", "example.com", False),
        ("files", "a.py", "https://example.com/a.py", False),
        ("setup", "", "./up", True),
        ("setup", "", "bash scripts/up.sh", False),
        ("input", "", "picture", True),
    ],
)
def test_a_path_is_told_from_content(column, name, value, is_path):
    assert reads_as_path(Reference(column, value, name)) is is_path


def test_a_generator_and_its_modules_run_from_the_vault_and_are_a_leak_outside_it(vault_cli):
    code = f"from parts.words import ASK\n{SUMS.replace('What is', '{ASK}')}"
    write({"repo/sums.py": code, "repo/parts/words.py": "ASK = 'Work out'"})
    vault_cli("generate", "repo/sums.py", "--count", 1)
    (leak,) = vault_cli.json("check", vault_cli.repo, status=1)["checks"]
    assert (leak["check"], leak["path"]) == ("generator", "sums.py")
    Path("repo/sums.py").unlink()
    shutil.rmtree("repo/parts")
    assert vault_dataset(vault_cli.path)[0].input.startswith("Work out")


@pytest.fixture
def old(vault_cli, monkeypatch):
    """A vault of format 1 that names files by path, with those files beside it."""
    shutil.rmtree(vault_cli.path)
    shutil.copytree(STORED / "vault-1-paths", vault_cli.path)
    shutil.copy(STORED / "vault-1-throwaway.key", vault_cli.key)
    monkeypatch.chdir(vault_cli.repo)
    monkeypatch.setenv("PWD", str(vault_cli.repo))
    write({"hidden_test.py": "assert tariff(2) == 54\n", "prepare.sh": "echo ready > ready.txt\n"})
    write({"table.txt": "a public table\n", "sums.py": SUMS})
    return vault_cli


def remove_originals():
    for name in ("hidden_test.py", "prepare.sh", "table.txt", "sums.py"):
        Path(name).unlink()


def assert_whole(vault):
    samples = {sample.id: sample for sample in vault_dataset(vault, "all", release=1)}
    assert samples["c1"].files["test.py"] == "assert tariff(2) == 54\n"
    assert bytes_of(samples["c1"].files["note"]) == b"hello"
    assert samples["c1"].setup == "echo ready > ready.txt\n"
    assert samples["p1"].files == {"t.txt": "a public table\n"}
    assert len(samples) == 4


def test_format_2_opens_whole(old):
    remove_originals()
    shutil.copy(STORED / "vault-2/vault.age", old.path)
    assert_whole(old.path)


@pytest.mark.parametrize("step", ["run", "rotate"])
def test_format_1_takes_its_files_in_and_keeps_its_items(old, step):
    before = [(x.number, x.id, x.canary, x.fields) for x in old.contents().items]
    if step == "run":
        vault_dataset(old.path)
    else:
        old("rotate")
    remove_originals()
    assert_whole(old.path)
    assert [(x.number, x.id, x.canary, x.fields) for x in old.contents().items] == before
    old("check", old.repo)


def test_a_missing_file_of_format_1_is_refused_until_its_row_is_added_again(old):
    Path("../elsewhere").mkdir()
    for name in ("hidden_test.py", "prepare.sh"):
        shutil.move(name, "../elsewhere")
    with pytest.raises(
        ProctorError, match=r"item 1: files names hidden_test\.py.*Put the file back"
    ):
        vault_dataset(old.path)
    assert "which the vault only names" in old("check", old.repo, status=1).out
    row = {"id": "c1", **old.contents().items[0].fields, "topic": "new"}
    assert old.json("add", old.write([row], "../elsewhere/items.jsonl"))["known"] == 1
    assert_whole(old.path)


def test_check_and_export_read_the_files_of_format_1_and_change_nothing(old):
    before = (old.path / "vault.age").read_bytes()
    leaks = old.json("check", old.repo, status=1)["checks"]
    assert {leak["path"] for leak in leaks} == {"hidden_test.py", "prepare.sh", "sums.py"}
    assert json.loads(old("export").out)["files"] == {"t.txt": "a public table\n"}
    assert (old.path / "vault.age").read_bytes() == before


def test_a_read_only_vault_of_format_1_runs_unchanged(old):
    before = (old.path / "vault.age").read_bytes()
    old.path.chmod(0o500)
    try:
        assert_whole(old.path)
    finally:
        old.path.chmod(0o700)
    assert (old.path / "vault.age").read_bytes() == before


def test_a_run_that_began_with_paths_gets_the_same_samples_after_the_migration(old):
    vault_dataset(old.path)
    with draw.pinned(Pins.model_validate({"nonce": None, "releases": {}})):
        (sample,) = vault_dataset(old.path, "holdout")
        assert sample.files == {"test.py": "hidden_test.py", "note": "hello"}
        remove_originals()
        with pytest.raises(ProctorError, match=r"hidden_test\.py"):
            vault_dataset(old.path, "holdout")


def test_the_twins_of_format_1_are_never_fresh_or_drawn_twice(old):
    assert old.items()["p1-again"]["exposed"]
    assert "the reserve has 1" in old("rotate", "--all", "--size", 2, "--anchors", 0, status=2).err
    assert old.json("rotate", "--all")["drawn"] == 1
    assert {id: (x["split"], x["reason"]) for id, x in old.items().items()} == {
        "c1": ("retired", "used"),
        "p1": ("public", None),
        "r1": ("holdout", None),
        "c1-again": ("retired", "repeated"),
        "r1-again": ("retired", "repeated"),
        "p1-again": ("retired", "leaked"),
    }


@pytest.fixture
def public_sandbox(vault_cli):
    write(SANDBOX)
    vault_cli.add([{"question": "Look.", "sandbox": ["docker", "own/env/compose.yaml"]}], "public")


@pytest.mark.parametrize("target", ["vault", "keys", "run", "run's logs", "file"])
def test_an_exports_sandboxes_go_only_where_outputs_may(vault_cli, public_sandbox, target):
    write({"run/proctor-run.json": "{}", "run/logs/a.eval": "log", "notes.txt": "mine"})
    place = {
        "vault": vault_cli.path,
        "keys": vault_cli.key.parent,
        "run": Path("run"),
        "run's logs": Path("run/logs"),
        "file": Path("notes.txt"),
    }[target]
    Path("public-sandboxes").symlink_to(place)
    before = set(place.rglob("*"))
    assert "public-sandboxes" in vault_cli("export", "public.jsonl", status=2).err
    assert set(place.rglob("*")) == before
    assert not Path("public.jsonl").exists()


def test_an_export_neither_replaces_nor_relies_on_an_edited_sandbox(vault_cli, public_sandbox):
    vault_cli("export", "public.jsonl")
    vault_cli("export", "public.jsonl")
    (needs,) = Path("public-sandboxes").rglob("needs.txt")
    needs.write_text("scipy")
    assert "needs.txt differs" in vault_cli("export", "public.jsonl", status=2).err
    assert needs.read_text() == "scipy"


def test_a_held_sandbox_has_the_same_fingerprints_under_another_home(vault_cli, monkeypatch):
    write(SANDBOX | {"task.py": _VAULT_TASK.format(vault=str(vault_cli.path))})
    vault_cli.add([{"question": "Look.", "sandbox": ["docker", "own/env/compose.yaml"]}], "public")

    def fingerprints(cache):
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path(cache).absolute()))
        source = load_task.find("task.py")
        task = source.create({})
        assert cache in task.dataset[0].sandbox.config
        sealed = seal(task, Policy())
        recipe = Recipe(source, {}, Policy(), defaults_of(Policy))
        return recipe.of_sample(sealed.dataset[0]), recipe.of_sandbox_files(sealed)

    assert fingerprints("first-cache") == fingerprints("second-cache")
