import base64
import codecs
import gzip
import hashlib
import json
import shlex
import shutil
from itertools import cycle
from pathlib import Path

import pytest
import yaml
from cryptography.fernet import Fernet

from inspect_proctor.text.normalize import View
from inspect_proctor.vault.check.find_items import Passages
from inspect_proctor.vault.storage import keys, vault_file
from inspect_proctor.vault.storage.contents import Item


@pytest.fixture
def stocked(vault_cli):
    vault_cli.add([1, 2], "public")
    vault_cli.add([3, 4])
    vault_cli.add([5], "reserve")
    vault_cli("export", vault_cli.repo / "public.jsonl")
    vault_cli.git("init", "-q")
    vault_cli.commit()
    return vault_cli


def found(vault_cli, *flags, status=1):
    result = vault_cli.json("check", vault_cli.repo, *flags, status=status)
    assert "Quillon" not in json.dumps(result)
    return {(x["check"], x["path"], x["where"]) for x in result["checks"]}


def test_a_vault_and_its_public_split_are_safe_to_publish(stocked):
    (stocked.repo / "notes.md").write_text("Which keeper of the light logged a storm at dawn?")
    assert found(stocked, status=0) == set()


def test_each_secret_is_found_plain_or_simply_encoded(stocked):
    contents = stocked.contents()
    secrets = {
        "item": stocked.item(5)["question"],
        "canary": contents.items[2].canary,
        "key": stocked.key.read_text(),
        "seed": contents.latest.seed,
    }
    disguises = {
        "plain": str.encode,
        "base64": lambda text: base64.encodebytes(text.encode()),
        "hex": lambda text: text.encode().hex().encode(),
        "rot13": lambda text: codecs.encode(text, "rot13").encode(),
        "gzip": lambda text: gzip.compress(text.encode()),
        "utf16": lambda text: text.upper().encode("utf-16"),
    }
    for check, secret in secrets.items():
        for how, disguise in disguises.items():
            (stocked.repo / f"{check}.{how}").write_bytes(disguise(secret))
    wanted = {(check, f"{check}.{how}", "tree") for check in secrets for how in disguises}
    assert {each for each in found(stocked) if each[0] in secrets} == wanted


def test_the_whole_history_is_searched(stocked):
    for number, name in ((3, "deleted"), (4, "amended")):
        (stocked.repo / name).write_text(stocked.item(number)["answer"])
        stocked.commit()
        (stocked.repo / name).unlink()
        stocked.git("commit", "-qam", "Tidy", "--allow-empty", *["--amend"] * (name == "amended"))
    stocked.git("commit", "--allow-empty", "-qm", stocked.item(5)["question"])
    stocked.git("reflog", "expire", "--expire=now", "--all")
    paths = ("deleted", "amended", "(the commit's message)")
    assert found(stocked) == {("item", path, "history") for path in paths}
    assert "Rewrite" in stocked("check", stocked.repo, status=1).out

    stocked.git("clone", "-q", "--depth=1", f"file://{stocked.repo}", "../shallow")
    assert "shallow clone" in stocked("check", "shallow", status=1).out


def test_a_secret_in_a_files_name_is_found_and_not_printed(stocked):
    (stocked.repo / stocked.item(3)["answer"]).touch()
    assert found(stocked) == {("item", "(a secret)", "tree")}


def test_ignored_files_count_only_for_keys_unless_asked_for(stocked):
    (stocked.repo / ".gitignore").write_text("*.local\n")
    (stocked.repo / "items.local").write_text(stocked.item(3)["question"])
    assert found(stocked, status=0) == set()
    assert found(stocked, "--all") == {("item", "items.local", "tree")}
    assert found(stocked, "--all", "--allow", "items.*", status=0) == set()
    (stocked.repo / "keys.local").mkdir()
    shutil.copy(stocked.key, stocked.repo / "keys.local/key")
    assert ("key", "keys.local/key", "ignored") in found(stocked)


def test_ciphertext_beside_its_key_is_found_whoever_made_it(stocked):
    text = b"The answer to the third question is the old mill at Harrow."
    own, absent = keys.create(stocked.repo / "own.txt"), keys.create(Path("absent.txt"))
    fernet, pad = Fernet.generate_key(), cycle(hashlib.sha256(b"canary 51d2").digest())
    scrambled = base64.b64encode(bytes(map(int.__xor__, text, pad)))
    files = {
        "a.bin": vault_file.encrypt(text * 2000, own.recipients),
        "safe.bin": vault_file.encrypt(text, absent.recipients),
        "b.txt": Fernet(fernet).encrypt(text),
        "load.py": b"cipher = Fernet(b'%b')" % fernet,
        "c.csv": b"problem,canary\n%b,canary 51d2\n" % scrambled,
    }
    for name, data in files.items():
        (stocked.repo / name).write_bytes(data)
    assert found(stocked) == {
        ("key-beside-ciphertext", name, "tree") for name in ("a.bin", "b.txt", "c.csv")
    }


def test_what_cannot_be_read_fails_the_check(stocked):
    (stocked.repo / "cut.gz").write_bytes(gzip.compress(b"x" * 999)[:-9])
    assert found(stocked) == {("unread", "cut.gz", "tree")}


def test_as_a_hook_it_stops_a_commit_until_the_leak_is_unstaged(stocked, proctor):
    (hook,) = yaml.safe_load((Path(__file__).parents[3] / ".pre-commit-hooks.yaml").read_text())
    line = proctor.line(*hook["entry"].split()[1:], *hook["args"])
    script = stocked.repo / ".git/hooks/pre-commit"
    script.write_text(f"#!/bin/sh\nexec {shlex.join(line)}\n")
    script.chmod(0o755)
    (stocked.repo / "draft").write_text(stocked.item(3)["question"])
    stocked.git("add", "draft")
    (stocked.repo / "draft").write_text("Nothing, but the leak is still staged.")
    refused = stocked.git("commit", "-m", "Leak", check=False)
    assert refused.returncode and "draft (staged)" in refused.stderr
    stocked.git("commit", "-am", "Mended")


def test_items_are_told_from_their_template_and_from_short_answers():
    long = (
        "The ferry left Skarn with nine goats aboard, lost two at the weir, and took on four more."
    )
    fields = [
        ({"input": "What is 417 + 285?", "target": "702"}, "holdout"),
        ({"input": "What is 552 + 119?", "target": "671"}, "holdout"),
        ({"input": "What is 552 - 119?", "target": "433"}, "public"),
        ({"input": long, "target": "Paris"}, "retired"),
        ({"input": "Capital of Peru?", "target": "Lima"}, "holdout"),
    ]
    items = [Item(n, f"quiz-{n}", split, "", x) for n, (x, split) in enumerate(fields, 1)]
    passages = Passages(items)
    for text, numbers in {
        "q: WHAT IS\n417+285 ?": {1},
        "What is 417 + 119? What is 552 - 119? 702, Paris": set(),
        f"As we message: {long[:70]}": {4},
        long[:30]: set(),
        "quiz-4,Paris": {4},
        "question,answer\nCapital of Peru?,Lima": {5},
        "What is the capital of Peru? Many have been to Lima.": set(),
        "": set(),
    }.items():
        assert passages.items_in(View(text)) == numbers, text
    assert Passages([]).items_in(View(long)) == set()


def test_an_id_with_no_word_in_it_hides_no_other_item():
    questions = ["Who kept the light at dawn?", "Which ship was lost off the northern reef?"]
    items = [
        Item(number, "???" * number, "holdout", "", {"input": text, "target": "a b c d e f"})
        for number, text in enumerate(questions, 1)
    ]
    passages = Passages(items)
    assert [passages.items_in(View(text)) for text in questions] == [{1}, {2}]


def test_a_file_or_answer_is_found_however_many_items_share_it(vault_cli):
    instruction = "Work out the harbour tariff with care, and give the answer in crowns."
    shared = {
        "test.py": "assert tariff(2) == 54, 'the tariff is twenty seven crowns for each crate'\n",
        "short.txt": "54\n",
        "picture.bin": "\0\1\2\3",
        "setup.sh": "mkdir /srv/tariffs",
        "answer.txt": "The toll of the Marrowby weir",
    }
    harmless = {"task.py": instruction, "starter.py": "def tariff(): ...\n", "empty": "", "54": "a"}
    for name, text in (shared | harmless).items():
        (vault_cli.repo / name).write_text(text)
    (vault_cli.repo / "picture.gz").write_bytes(gzip.compress(shared["short.txt"].encode()))
    names = ("test.py", "short.txt", "picture.bin", "starter.py", "empty")
    rows = [
        {
            "input": [
                {"role": "system", "content": instruction},
                {"role": "user", "content": f"Variant {number}"},
            ],
            "answer": shared["answer.txt"],
            "files": {name: f"repo/{name}" for name in names},
            "setup": shared["setup.sh"],
        }
        for number in range(6)
    ]
    vault_cli.add(rows)
    vault_cli.add([{"input": "An example.", "files": {"a.py": "repo/starter.py"}}], "public")
    assert found(vault_cli) == {("item", name, "tree") for name in (*shared, "picture.gz")}


def test_the_common_part_of_files_that_are_nearly_alike_is_found():
    common = " ".join(f"assert tariff({n}) == {27 * n}" for n in range(12))
    fields = [{"input": "?", "files": {"a": f"{common} # variant {n}"}} for n in range(6)]
    passages = Passages([Item(n, "1", "holdout", "", x) for n, x in enumerate(fields, 1)])
    assert passages.items_in(View(common))


def test_a_late_key_is_tried_and_a_search_that_stops_short_fails(vault_cli, monkeypatch):
    many = [Fernet.generate_key() for _ in range(600)]
    (vault_cli.repo / "keys.txt").write_bytes(b"\n".join(many))
    (vault_cli.repo / "token.txt").write_bytes(Fernet(many[-1]).encrypt(b"The old mill."))
    assert ("key-beside-ciphertext", "token.txt", "tree") in found(vault_cli)
    monkeypatch.setattr("inspect_proctor.vault.check.find_keys.MAX_TRIES", 500)
    assert ("unread", "(Fernet ciphertext)", "tree") in found(vault_cli)


def test_git_runs_no_command_from_the_repositorys_config(stocked):
    (stocked.repo / "leak").write_text(stocked.item(3)["question"])
    stocked.commit()
    head, _, message = stocked.git("cat-file", "commit", "HEAD").stdout.partition("\n\n")
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n \n -----END PGP SIGNATURE-----"
    Path("signed").write_text(f"{head}\n{signature}\n\n{message}")
    signed = stocked.git("hash-object", "-wt", "commit", "../signed").stdout.strip()
    script, mark = Path("script").absolute(), Path("ran").absolute()
    script.write_text(f"#!/bin/sh\ntouch {mark}\n")
    script.chmod(0o755)
    stocked.git("config", "log.showSignature", "true")
    for key in ("gpg.program", "core.fsmonitor", "core.pager", "diff.external"):
        stocked.git("config", key, str(script))
    assert ("item", "leak", "history") in found(stocked)
    assert not mark.exists()
    stocked.git("log", "-1", signed, check=False)
    assert mark.exists()
