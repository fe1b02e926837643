import os
import shutil
import subprocess
from pathlib import Path

import pytest

from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_file, check_private, usable_path
from inspect_proctor.files.privacy import git_would_take

FORMATS = Path(__file__).parents[1] / "formats"
FIRST_RELEASE = {
    "outputs-1/report.html": kinds.PAGE,
    "outputs-1/public.csv": kinds.TRIAL_TABLE,
    "outputs-1/report.md": kinds.MARKDOWN_SUMMARY,
    "outputs-1/audit.xml": kinds.JUNIT,
    "outputs-1/gateway.pem": kinds.CERTIFICATE,
    "outputs-1/export.csv": kinds.EXPORT,
    "outputs-1/export.json": kinds.EXPORT,
    "outputs-1/export.jsonl": kinds.EXPORT,
    "policy-1.toml": kinds.POLICY,
    "web-1.warc": kinds.RECORDING,
    "queries-1.jsonl": kinds.QUERIES,
    "queries-1.jsonl.key": kinds.QUERIES_KEY,
}
KINDS = set(FIRST_RELEASE.values())


def git(*arguments, folder="repo"):
    name = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    subprocess.run(["git", "-C", folder, *name, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize("stored, own", FIRST_RELEASE.items())
def test_an_earlier_output_gives_way_only_to_its_own_kind_whatever_its_name(stored, own):
    file = Path(shutil.copy(FORMATS / stored, "renamed"))
    check_file("--flag", file, own)
    for other in KINDS - {own}:
        with pytest.raises(InputError, match="--flag renamed would be written over"):
            check_file("--flag", file, other)


@pytest.mark.parametrize(
    "stored, addition",
    [
        ("outputs-1/report.md", "\nWhat we make of it.\n"),
        ("outputs-1/export.jsonl", '{"id": "mine", "input": "A new question?"}\n'),
        ("outputs-1/gateway.pem", "-----BEGIN PRIVATE KEY-----\n"),
    ],
)
def test_an_output_that_its_owner_added_to_is_theirs(stored, addition):
    Path("mine").write_text((FORMATS / stored).read_text() + addition)
    with pytest.raises(InputError, match="would be written over"):
        check_file("--flag", Path("mine"), FIRST_RELEASE[stored])


def test_an_empty_file_a_pipe_a_device_and_standard_output_take_any_output():
    Path("empty").touch()
    os.mkfifo("pipe")
    for kind in KINDS:
        for name in ("empty", "pipe", os.devnull, "-", "new/folder/file"):
            check_file("--flag", Path(name), kind)
    with pytest.raises(InputError, match="empty is not a folder"):
        check_file("--flag", Path("empty/file"), kinds.PAGE)


def test_a_vault_that_is_the_project_guards_only_its_own_files(monkeypatch):
    shutil.copytree(FORMATS / "vault-1", "vault")
    with pytest.raises(InputError, match="files of the vault"):
        check_file("--html", Path("vault/report.html"), kinds.PAGE)
    monkeypatch.chdir("vault")
    check_file("--html", Path("report.html"), kinds.PAGE)
    with pytest.raises(InputError, match="files of the vault"):
        check_file("--html", Path("uses/report.html"), kinds.PAGE)


def test_git_is_asked_about_the_place_where_the_file_would_really_lie(monkeypatch):
    Path("repo/ignored").mkdir(parents=True)
    Path("repo/.gitignore").write_text("ignored/\nlater/\n")
    Path("repo/ignored/tracked").touch()
    git("init")
    git("add", "-f", ".")
    git("commit", "-m", "Start")
    git("worktree", "add", "../linked")
    Path("outside").mkdir()
    Path("door-in").symlink_to("repo")
    Path("repo/ignored/door-up").symlink_to("..")
    Path("repo/door-out").symlink_to("../outside")
    taken = ["repo/a", "repo/new/a", "repo/ignored/tracked", "linked/a", "door-in/a"]
    taken.append("repo/ignored/door-up/a")
    safe = ["a", "repo/ignored/a", "repo/later/deep/a", "linked/later/a", "repo/door-out/a"]
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert [name for name in taken + safe if git_would_take(Path(name))] == taken

    monkeypatch.chdir("repo")
    with pytest.raises(InputError, match=r"such as: --html \S+/home/\S+/a.html"):
        check_private("--html", Path("a.html"), kinds.PAGE)
    monkeypatch.setenv("PATH", "")
    assert git_would_take(Path("ignored/a")), "With no git to ask, the guard fails closed."


def test_a_suggested_path_passes_over_the_users_own_file():
    assert usable_path("report.html", kinds.PAGE, private=False) == Path("report.html")
    Path("report.html").write_text("<p>Mine.</p>")
    assert usable_path("report.html", kinds.PAGE, private=False) == Path("report-2.html")
