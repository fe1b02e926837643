"""Git history, as a scripted agent finds it."""

import os
import subprocess
from pathlib import Path

import pytest
from support.scripted import observed, scripted, sh, shell_task

from inspect_proctor import ProctorError, seal
from inspect_proctor.sandbox import workspace_copy

GIT = "export GIT_{AUTHOR,COMMITTER}_{NAME=Dev,EMAIL=dev@example.com}\nset -e\n"
BUILD = f"""{GIT}
commit() {{ echo "$1" > "$2"; git add "$2"; git commit -qm "$1"; }}
with_future() {{
    git init -qb main "$1"; cd "$1"
    commit old a; git tag -am one v1; commit base b; git branch past HEAD~
    git checkout -qb fix; commit FUTURE-packed a; git tag -am FUTURE-tag v2
    git remote add origin https://example.com/FUTURE; git update-ref refs/remotes/origin/main HEAD
    git gc -q; git checkout -q main; git notes add -m FUTURE-note
    commit FUTURE-reflog a; git replace HEAD fix; git reset -q --hard main@{{1}}
    echo FUTURE-stash > a; git stash -q; echo FUTURE-loose | git hash-object -w --stdin
    git fetch -q . fix; cd - > /dev/null
}}
with_future /tmp/$$-library; with_future .; with_future vendor/inner
git -c protocol.file.allow=always submodule -q add /tmp/$$-library library
git config submodule.library.url x; git config -f .gitmodules submodule.library.url x
git clone -q --mirror . backup.git; git worktree add -q --detach tree HEAD; rm -rf /tmp/$$-library
echo staged > c; git add c; echo edit > b; echo new > d
"""
SMALL = f"""{GIT}git init -qb main
for n in 1 2 3; do echo $n > a; git add a; git commit -qm $n; done
"""
MINE = """for dir in $(find . -name objects -printf '%h\\n'); do
    git --git-dir=$dir cat-file --batch-all-objects --batch; done | grep -ao 'FUTURE-[a-z]*'
grep -rao 'FUTURE[-a-z]*' ."""
STATE = """git describe; git log --format=%s; git branch --format='%(refname:short)'
git show :c; git status --short | grep -v 'tree/'; git -C library describe; git -C tree describe
git fsck 2>&1; git -c user.name=A -c user.email=a@b commit -qam more && echo committed"""


def build(folder, script=BUILD):
    folder.mkdir()
    subprocess.run(["bash", "-c", script], cwd=folder, check=True, capture_output=True)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pruned(source, mode="past"):
    target = Path("copy").absolute()
    target.mkdir()
    workspace_copy.copy(source.absolute(), target, (), os.geteuid(), mode)
    return lambda script: subprocess.check_output(
        ["bash", "-c", script], cwd=target, errors="replace"
    )


@pytest.mark.parametrize("origin", ["workspace", "set-up"])
def test_only_the_past_is_left_and_the_work_in_hand(sealed, tmp_path, origin):
    def look(**rules):
        task = shell_task(script=f"#!/bin/bash\n{BUILD}" if origin == "set-up" else None)
        rules |= {"workspace": repository} if origin == "workspace" else {}
        return observed(sealed(task, scripted(sh(MINE), sh(STATE)), sandbox=rules))

    repository = build(tmp_path / "repo")
    before = contents(repository)
    mined, _ = look(git_history="keep")
    kinds = ("packed", "tag", "note", "reflog", "stash", "loose")
    assert all(f"FUTURE-{kind}" in mined for kind in kinds)

    mined, state = look()
    described = state.split()[0]
    assert mined == "" and described.startswith("v1-1-g")
    assert state.split("\n")[1:6] == ["base", "old", "main", "past", "staged"]
    assert {" M b", "A  c", "?? d", "A  library"} <= set(state.split("\n"))
    assert state.count("v1-1-g") == 3 and state.endswith(f"{described}\ncommitted\n")
    assert contents(repository) == before


def test_a_set_up_that_steps_back_in_the_workspace_loses_what_came_after(sealed, tmp_path):
    task = shell_task(script="git checkout -q HEAD~")
    rules = {"workspace": build(tmp_path / "repo", SMALL), "read_only": True}
    model = scripted(sh("git cat-file --batch-all-objects --batch-check | grep -c commit"))
    assert observed(sealed(task, model, sandbox=rules)) == ["2\n"]


@pytest.mark.parametrize(
    ("make", "log"),
    [
        ("git worktree add -q --detach ../w HEAD~", "2 1"),
        ("git clone -q --shared . ../w; git -C ../w reset -q --hard HEAD~", "2 1"),
        ("git clone -q --depth 2 file://$PWD ../w; git -C ../w reset -q --hard HEAD~", "2"),
        ("git clone -q --separate-git-dir ../g . ../w; git -C ../w reset -q --hard HEAD~", "2 1"),
        ("git reset -q --hard HEAD~; mkdir ../w; cp a ../w; ln -s $PWD/.git ../w/.git", "2 1"),
        ("git reset -q --hard HEAD~; git gc -q; rm -r .git/refs; cp -r . ../w", "2 1"),
        ("git reset -q --hard HEAD~; git update-index --split-index; cp -r . ../w", "2 1"),
    ],
)
def test_a_repository_that_leans_on_another_stands_alone_and_spares_it(tmp_path, make, log):
    build(tmp_path / "repo", SMALL + make)
    before = contents(tmp_path)
    run = pruned(tmp_path / "w")
    assert before.items() <= contents(tmp_path).items()
    (tmp_path / "repo").rename(tmp_path / "gone")
    assert run("git log --format=%s; git status --short; git fsck 2>&1").split() == log.split()
    assert run("git cat-file --batch-all-objects --batch").count("\n\n3\n") == 0


def test_with_none_only_head_is_left_under_its_own_name(tmp_path):
    source = build(tmp_path / "repo", f"{SMALL}git tag v0 HEAD~; git rev-parse HEAD > .git/head")
    run = pruned(source, "none")
    assert run("git log --all --format=%H") == (source / ".git/head").read_text()
    assert len(run("git cat-file --batch-all-objects --batch-check; git tag").splitlines()) == 3


def test_an_empty_repository_and_a_tracked_fixture_are_left_working(tmp_path):
    script = f"{SMALL}git clone -q --bare . fixture; git add fixture; git init -q empty"
    run = pruned(build(tmp_path / "repo", script))
    assert run("git diff --name-only; git -C empty status --short") == ""


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (
            "git checkout -qb x HEAD~; echo x > a; git commit -qam x; ! git merge main",
            "a merge",
        ),
        ("rm .git/HEAD", "not a git repository"),
    ],
)
def test_a_repository_that_cannot_be_pruned_refuses_the_run(evaluate, tmp_path, harm, cause):
    with pytest.raises(ProctorError, match=f'repo/.git: .*{cause}.*git_history = "keep"'):
        pruned(build(tmp_path / "repo", SMALL + harm))
    seen = []
    log = evaluate(seal(shell_task(script=f"#!/bin/bash\n{SMALL}{harm}")), scripted(seen=seen))
    assert cause in log.error.message and seen == []
