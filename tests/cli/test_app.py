"""What every command has in common: its help, and the ways in which it ends."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from inspect_proctor.cli.app import COMMANDS, app

RUN = Path(__file__).parents[1] / "formats/run-1/run"


def test_help_loads_no_command_and_nothing_heavy():
    program = (
        "import sys; from inspect_proctor.cli.app import app\n"
        "app(['--help'], standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    unwanted = {
        "inspect_ai",
        "pydantic",
        "rich",
        *(f"inspect_proctor.cli.{name}" for name in COMMANDS),
    }
    assert "Commands:" in done.stdout and unwanted.isdisjoint(done.stderr.split())


def test_every_command_has_help_and_a_whole_summary(in_process, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")

    def check(command, *words):
        shown = in_process(*words, "--help").out
        assert shown.split()[: len(words) + 3] == ["Usage:", "proctor", *words, "[OPTIONS]"]
        if hasattr(command, "commands"):
            listed = shown.partition("Commands:")[2]
            assert "..." not in listed
            for name, subcommand in command.commands.items():
                assert f"\n  {name} " in listed
                check(subcommand, *words, name)
        else:
            assert "--json" in shown and not {"<path>", "<str>"} & set(shown.split())

    check(typer.main.get_command(app))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["repot"], "'report'"),
        (["vault", "statsu"], "See `proctor vault --help`."),
        (["report"], "RUN"),
        (["report", "x", "--jsno"], "--json"),
        (["report", "x" * 300], "No such file"),
    ],
)
def test_bad_usage_reads_like_any_other_error(in_process, words, said):
    printed = in_process(*words, status=2)
    assert printed.err.startswith("proctor: ") and said in printed.err and not printed.out


def test_ctrl_c_is_named_and_counts_as_not_finished(in_process, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("inspect_proctor.report.open_report.load_report", interrupted)
    assert in_process("report", RUN, status=3).err == "proctor: Interrupted.\n"


@pytest.mark.parametrize("words", [["--help"], ["report", RUN], ["report", RUN, "--json"]])
def test_a_closed_pipe_is_quiet_and_is_no_failed_check(proctor, words, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(proctor.line(*words), stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (3, b"")


def test_a_narrow_terminal_that_knows_only_ascii_gets_all_of_the_result(proctor):
    Path("a.csv").write_text("sample,score\né,1\nb,0\n")
    Path("b.csv").write_text("sample,score\né,0\nb,0\n")
    narrow = {**os.environ, "PYTHONIOENCODING": "ascii", "COLUMNS": "40"}
    _, *lines = proctor("compare", "a.csv", "b.csv", env=narrow).stdout.splitlines()
    assert "down: \\xe9" in map(str.strip, lines)
    assert all(len(line) <= 40 and line == line.rstrip() for line in lines)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["audit", "task.py", "--junit", "-", "--json"], "cannot share standard output"),
        (["audit", "task.py@name", "--junit", "task.py"], "would be written over task.py"),
    ],
)
def test_outputs_that_would_clash_are_refused_before_the_work(in_process, words, said):
    assert said in in_process(*words, status=2).err


def test_ctrl_c_ends_the_demo_though_inspect_swallows_it(in_process, monkeypatch):
    monkeypatch.setattr("inspect_ai.eval", lambda *_, **__: [])
    assert in_process("demo", status=3).err.endswith("proctor: Interrupted.\n")
