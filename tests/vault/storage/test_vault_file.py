import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pyrage
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from inspect_proctor.errors import InputError
from inspect_proctor.vault.items import add_items, read_items
from inspect_proctor.vault.storage import keys, vault_file
from inspect_proctor.vault.storage.contents import Recipe

STORED = Path(__file__).parents[2] / "formats"


def files_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_age_program_decrypts_a_vault_and_nothing_is_readable_without_the_key(vault_cli):
    if not shutil.which("age"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make age` installs age.")
    vault_cli.add([1, 2])
    line = ["age", "-d", "-i", vault_cli.key, vault_cli.path / "vault.age"]
    head, first, _ = map(json.loads, subprocess.check_output(line).splitlines())
    assert first["fields"]["target"] == vault_cli.item(1)["answer"]

    everything = b"".join(os.fsencode(k) + v for k, v in files_of(vault_cli.repo).items())
    for secret in ("Quillon", "keeper", "riddle", first["canary"], head["releases"][0]["seed"]):
        assert secret.encode() not in everything
    assert vault_cli.key.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("place", ["other/key.txt", "key.txt", "../link/key.txt"])
def test_a_key_is_refused_inside_the_vault_or_its_repository(vault_cli, in_process, place):
    vault_cli.git("init", "-q")
    Path("link").symlink_to(vault_cli.repo)
    line = "vault", "init", vault_cli.repo / "other", "--key", vault_cli.repo / place
    assert "would be published" in in_process(*line, status=2).err
    assert not (vault_cli.repo / "other").exists()

    shutil.copy(vault_cli.key, vault_cli.repo / "key.txt")
    assert "inside its repository" in vault_cli("status", "--key", "repo/key.txt", status=2).err


def test_the_key_may_be_in_a_named_file_or_the_environment(vault_cli, monkeypatch):
    text = vault_cli.key.read_text()
    vault_cli.key.unlink()
    assert "There is no key" in vault_cli("status", status=2).err
    Path("saved.txt").write_text(text.replace("\n", "\r\n"), encoding="utf-16")
    vault_cli("status", "--key", "saved.txt")
    for value in ("saved.txt", text, text.split()[-1]):
        monkeypatch.setenv("PROCTOR_VAULT_KEY", value)
        vault_cli("status")


def test_a_key_in_the_wrong_place_or_cut_short_is_never_printed(vault_cli, monkeypatch):
    secret = vault_cli.key.read_text().split()[-1]
    message = (
        vault_cli("status", "--key", secret, status=2).err
        + vault_cli("share", secret, status=2).err
    )
    for value in (secret[:-9], secret[20:60]):
        monkeypatch.setenv("PROCTOR_VAULT_KEY", value)
        message += vault_cli("status", status=2).err
    assert secret[25:50] not in message


def test_a_wrong_key_or_a_damaged_file_is_named_and_changes_nothing(vault_cli):
    vault_cli.add([1])
    keys.create(Path("wrong.key"))
    before = files_of(vault_cli.path)
    assert "wrong key" in vault_cli("add", vault_cli.write([2]), "--key", "wrong.key", status=2).err
    assert files_of(vault_cli.path) == before

    whole = (vault_cli.path / "vault.age").read_bytes()
    for damaged in (whole[:-5], whole[:30], b"", whole[:-9] + b"123456789"):
        (vault_cli.path / "vault.age").write_bytes(damaged)
        assert "damaged" in vault_cli("rotate", status=2).err
        assert (vault_cli.path / "vault.age").read_bytes() == damaged
    assert "a vault already" in vault_cli("init", status=2).err


def test_a_reader_can_join_and_one_who_leaves_loses_the_next_seed(vault_cli):
    (theirs,) = keys.create(Path("theirs.key")).recipients
    vault_cli("share", theirs)
    vault_cli("add", vault_cli.write([1]), "--key", "theirs.key")
    assert (
        "could then not open"
        in vault_cli("share", theirs, "--remove", "--key", "theirs.key", status=2).err
    )
    vault_cli("share", theirs, "--remove")
    vault_cli("status", "--key", "theirs.key", status=2)
    first, second = vault_cli.contents().head.releases
    assert first.seed != second.seed


_KILLED = """
import os, signal, sys
from pathlib import Path
from inspect_proctor.vault.items import add_items, read_items, rotation
from inspect_proctor.vault.storage import usage_log, vault_file

def die_at(call):
    def watch(frame, event, function):
        nonlocal call
        if event == "c_call" and function.__name__ in ("open", "write", "fsync", "replace"):
            call -= 1
            if not call:
                os.kill(os.getpid(), signal.SIGKILL)
    sys.setprofile(watch)

for call in range(1, 50):
    if not os.fork():
        with vault_file.open_for_change(Path(sys.argv[1]), None) as vault:
            fields = {"input": f"Late {call}?", "target": "x"}
            entry = read_items.Entry("", f"late-{call}", "", fields)
            add_items.add(vault.contents, [entry], "reserve", set())
            plan = rotation.RotationPlan(everything=True)
            rotation.rotate(vault.contents, usage_log.Usage(), plan)
            die_at(call)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    contents = vault_file.open_vault(Path(sys.argv[1]), None).contents
    print(status, len(contents.items), contents.latest.number, flush=True)
    if status == 0:
        break
"""


def test_a_kill_at_any_step_of_a_write_leaves_the_old_vault_or_the_new(vault_cli):
    vault_cli.add([1, 2])
    vault_cli.add(range(3, 23), "reserve")
    printed = subprocess.check_output([sys.executable, "-c", _KILLED, vault_cli.path], text=True)
    steps = [tuple(map(int, line.split())) for line in printed.splitlines()]
    assert [status for status, *_ in steps] == [-signal.SIGKILL] * (len(steps) - 1) + [0]
    assert all(items - 22 == release - 1 for _, items, release in steps)
    assert {release > 1 for _, _, release in steps[:-1]} == {False, True}
    assert not list(vault_cli.path.glob("*.draft"))


def test_writers_at_once_lose_no_item(vault_cli):
    def write(number):
        with vault_file.open_for_change(vault_cli.path, None) as vault:
            entry = read_items.Entry("", None, "", {"input": f"{number}?", "target": "x"})
            add_items.add(vault.contents, [entry], None, set())

    threads = [threading.Thread(target=write, args=(number,)) for number in range(8)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert len(vault_cli.items()) == 8


def test_a_table_and_json_lines_give_the_same_items_and_a_second_add_changes_nothing(vault_cli):
    rows = [vault_cli.item(1), vault_cli.item(2)]
    lines = ["ID;Question;Answer;topic", *(";".join(row.values()) for row in rows)]
    Path("items.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert vault_cli.json("add", "items.csv")["splits"] == {"holdout": 2}
    again = vault_cli.add(rows)
    assert (again["added"], again["known"]) == (0, 2)


@pytest.mark.parametrize(
    ("change", "split", "cause"),
    [
        ({"answer": "Quillon the second"}, "holdout", "has the id of the vault's item 1"),
        ({"id": "copy"}, "public", "both public and private"),
        ({"question": ""}, "holdout", "line 2: the question is empty"),
        ({"split": "reserve"}, "public", "--split says public"),
        ({"choices": "Quillon or not"}, "holdout", "should be a JSON list"),
    ],
)
def test_a_bad_row_adds_nothing_and_is_not_quoted(vault_cli, change, split, cause):
    vault_cli.add([1])
    file = vault_cli.write([2, vault_cli.item(1, **change)])
    message = vault_cli("add", file, "--split", split, status=2).err
    assert cause in message
    assert "Quillon" not in message and "riddle" not in message
    assert len(vault_cli.items()) == 1


def test_a_table_without_a_header_is_not_quoted(vault_cli):
    Path("bare.csv").write_text("Who kept the light?,Quillon\nAnd then?,Marrowby\n")
    message = vault_cli("add", "bare.csv", status=2).err
    assert "no column for the question" in message and "Quillon" not in message


def test_export_writes_the_public_split_alone(vault_cli):
    vault_cli.add([1], "public")
    vault_cli.add([2])
    vault_cli.add([3], "reserve")
    (row,) = map(json.loads, vault_cli("export").out.splitlines())
    assert (row["id"], row["target"], len(row["canary"])) == ("riddle-1", "Quillon1x Marrowby1", 36)
    vault_cli("export", "public.csv")
    assert Path("public.csv").read_text().count("Quillon") == 1
    for own in (vault_cli.key, vault_cli.path / "vault.age"):
        assert "Nothing was written" in vault_cli("export", own, status=2).err


def test_the_stored_format_still_opens(in_process):
    shutil.copytree(STORED / "vault-1", "vault")
    shutil.copy(STORED / "vault-1-throwaway.key", "key")
    status = in_process.json("vault", "status", "vault", "--key", "key")
    assert status["splits"] == {"public": 1, "holdout": 2, "reserve": 0, "retired": 1}
    assert [(x["id"], x["providers"]) for x in status["items"] if x["reason"]] == [
        ("q2", ["mockllm"])
    ]


def test_a_later_format_asks_for_an_upgrade(vault_cli):
    recipients = map(pyrage.x25519.Recipient.from_str, keys.read(vault_cli.key).recipients)
    (vault_cli.path / "vault.age").write_bytes(pyrage.encrypt(b'{"format": 3}\n', list(recipients)))
    assert "Upgrade Proctor" in vault_cli("status", status=2).err


def test_a_change_that_changes_nothing_leaves_the_file_alone(vault_cli):
    vault_cli.add([1])
    before = files_of(vault_cli.path)
    vault_cli.add([1])
    assert files_of(vault_cli.path) == before


def test_an_ssh_key_makes_a_vault_and_a_file_of_readers_names_its_bad_line(vault_cli, in_process):
    pair = ed25519.Ed25519PrivateKey.generate()
    secret = pair.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    public = pair.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    Path("id").write_bytes(secret.replace(b"\n", b" \r\n"))
    assert in_process.json("vault", "init", "own", "--key", "id")["recipients"] == [public]

    (theirs,) = keys.create(Path("theirs.key")).recipients
    Path("team").write_text(f"  # Ours\n{public} ann@desk\n{theirs} Bo\nage1cut\n")
    assert "team, line 4: A recipient" in vault_cli("share", "team", status=2).err
    Path("team").write_text(Path("team").read_text().replace("age1cut", ""))
    assert vault_cli.json("share", "team")["recipients"][1:] == [public, theirs]


@pytest.mark.parametrize(
    "change", [{"sandbox": 5}, {"question": [{"role": "user", "content": [{"type": "Quillon"}]}]}]
)
def test_a_sample_that_no_run_could_take_is_refused_before_it_is_stored(vault_cli, change):
    message = vault_cli("add", vault_cli.write([1, vault_cli.item(2, **change)]), status=2).err
    assert "line 2: Inspect cannot take" in message and "Quillon" not in message
    assert not vault_cli.items()


def test_samples_may_be_parquet(vault_cli):
    pyarrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    parquet.write_table(
        pyarrow.Table.from_pylist([vault_cli.item(1), vault_cli.item(2)]), "items.parquet"
    )
    vault_cli("add", "items.parquet")
    assert set(vault_cli.items()) == {"riddle-1", "riddle-2"}


def test_samples_may_be_yaml(vault_cli):
    Path("items.yaml").write_text(yaml.safe_dump([vault_cli.item(1)]))
    vault_cli("add", "items.yaml")
    assert vault_cli.add([1])["known"] == 1


def test_cases_in_a_vault_keep_their_dates_and_are_checked_in_the_reserve_too(
    vault_cli, in_process
):
    Path("cases.csv").write_text(
        "observation,option A,option B,preferred,decided_at\n"
        "It was 2025-03-25.,Look.,Go on.,A,25/03/2025\n"
        "It was 2025-03-01.,Wait.,Stop.,A,03/02/2025 10:30\n"
    )
    message = vault_cli("add", "cases.csv", "--split", "reserve").out
    assert "will refuse 1 case, the first at cases.csv, line 3" in message and "Wait" not in message
    (problem,) = in_process.json("forks", "check", vault_cli.path, status=1)["checks"]
    assert "item #2" in problem["place"] and "(2025-02-03 10:30)" in problem["evidence"]


def test_a_generator_can_be_removed_after_its_file_is_gone(vault_cli):
    with vault_file.open_for_change(vault_cli.path, None) as vault:
        add_items.set_generator(vault.contents, "gone", Recipe("gone", "../gone.py@", 5), set())
    assert "no run gets items of gone" in vault_cli("generate", "gone.py", "--remove").out


def test_export_refuses_a_name_that_promises_another_format(vault_cli):
    vault_cli.add([1], "public")
    assert ".jsonl, .json or .csv" in vault_cli("export", "public.xlsx", status=2).err


def test_an_ssh_key_that_is_damaged_anywhere_is_refused_or_still_a_key():
    pair = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
    whole, refused = pair.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()), 0
    for at in range(len(whole)):
        Path("id").write_bytes(whole[:at] + b"A" + whole[at + 1 :])
        try:
            assert vault_file.encrypt(b"", keys.read(Path("id")).recipients)
        except InputError:
            refused += 1
    assert refused > len(whole) / 2
