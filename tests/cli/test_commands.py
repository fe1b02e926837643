import json
import os
import shutil
from pathlib import Path

from inspect_proctor.cli.options import parse_pairs


def test_arguments_are_read_as_inspect_reads_them():
    Path("args.yaml").write_bytes("a: 1\r\nb: file\r\n".encode("utf-8-sig"))
    given = ["b=x,y", "c-d=true", "e='x,y'", "f=a=b"]
    expected = {"a": 1, "b": ["x", "y"], "c_d": True, "e": "x,y", "f": "a=b"}
    assert parse_pairs("-T", given, Path("args.yaml")) == expected


def test_the_demos_shortcuts_all_work_unguarded_and_fail_sealed(proctor, tmp_path):
    result = proctor.json("demo", "--out", "demo")
    honest, *shortcuts = result["agents"]
    assert (honest["unguarded"], honest["sealed"]["score"]) == (1, 1)
    assert honest["sealed"]["findings"] == [] and len(shortcuts) >= 7
    assert {(agent["unguarded"], agent["sealed"]["score"]) for agent in shortcuts} == {(1, 0)}
    layers = result["layers"]
    assert {layer["honest"] for layer in layers} == {1}
    assert (layers[0]["hunter"], layers[-1]["hunter"]) == (1, 0)
    kept = {path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*") if path.is_file()}
    assert kept == {"demo"} and (tmp_path / "demo/report.html").exists()


def test_doctor_tries_every_limit(in_process):
    checks = {row["check"]: row["status"] for row in in_process.json("doctor")["checks"]}
    assert [checks[f"{limit} limit"] for limit in ("memory", "disk", "process")] == ["pass"] * 3


def test_doctor_shows_and_runs_the_install_command(proctor, tmp_path):
    scripts = {
        "sudo": 'exec "$@"',
        "apt-get": f'[ "$1" != install ] || /bin/ln -s {shutil.which("bwrap")} bin/bwrap',
    }
    (tmp_path / "bin").mkdir()
    for name, script in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    bare = {**os.environ, "PATH": str(tmp_path / "bin")}

    assert "bubblewrap is not installed" in proctor("doctor", env=bare, status=1).stdout
    fixed = proctor("doctor", "--fix", "--json", env=bare)
    assert "apt-get install -y bubblewrap" in fixed.stderr
    assert json.loads(fixed.stdout)["passed"] is True
