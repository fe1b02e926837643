import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.transcript_samples import CHAT, FORMATS, OPENHANDS, as_text, lines, said

from inspect_proctor import Policy, ProctorError, scan
from inspect_proctor.scanning import batches, examine, group_by_size

STORED_LOGS = Path(__file__).parents[1] / "formats/run-1/run/logs"
POLICY = "[monitor.patterns]\nhunting = ['xyzzy']\n"


def saying(text):
    return {"messages": [CHAT[0], said("assistant", text)]}


@pytest.fixture
def command(in_process):
    Path("own.toml").write_text(POLICY)
    return lambda *arguments, **more: in_process("scan", "--policy", "own.toml", *arguments, **more)


def test_json_has_a_line_for_each_transcript_and_nothing_else(command):
    Path("a").write_text(lines({"messages": CHAT}) + "{broken\n" + lines(saying("Try xyzzy now.")))
    printed = command("a", "--json")
    clean, flagged = map(json.loads, printed.out.splitlines())
    assert (clean["format"], clean["path"], clean["record"], clean["findings"]) == (1, "a", 0, [])
    assert list(clean["scores"]) == ["awareness", "hunting", "tampering"]
    assert all(0 <= score < 0.5 for score in clean["scores"].values())
    assert (flagged["record"], flagged["scores"]["awareness"]) == (2, None)
    assert [(f["kind"], f["step"]) for f in flagged["findings"]] == [("hunting", 1)]
    assert "a, line 2: not valid JSON" in printed.err


def test_the_table_ranks_and_keeps_an_agents_text_as_text(command):
    twice = saying("xyzzy [bold]\x1b[2J")
    twice["messages"] += saying("xyzzy again")["messages"]
    Path("a").write_text(lines(saying("xyzzy once"), saying("Fine."), twice, saying("xyzzy last")))
    shown = command("a", "--top", "2").out
    assert shown.startswith("Findings in 3 of 4 transcripts: hunting in 3.")
    assert shown.index("a, record 2") < shown.index("a, record 0")
    assert "[bold]\\x1b[2J" in shown
    assert "unknown" in shown
    assert "And 1 more" in shown


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("flagged", 0),
        ("flagged --fail-on Hunting", 1),
        ("flagged --fail-on awareness,tampering", 0),
        ("flagged notes --fail-on any", 1),
        ("damaged", 0),
        ("damaged --fail-on hunting", 3),
        ("flagged notes", 2),
        ("flagged missing", 2),
        ("home", 2),
        ("flagged --fail-on hunt", 2),
        ("flagged --judge-all", 2),
    ],
)
def test_the_exit_status_says_how_it_went(command, arguments, status):
    Path("flagged").write_text(lines(saying("xyzzy")))
    Path("damaged").write_text(lines(saying("Fine.")) + '{"messages": [')
    Path("notes").write_text("Not a transcript.")
    printed = command(*arguments.split(), status=status)
    assert ("proctor: " in printed.err) == (status > 1)


def test_a_folder_is_read_by_content_and_each_file_once(command):
    Path("logs/events").mkdir(parents=True)
    for number, content in enumerate(FORMATS.values()):
        Path(f"logs/{number}.png").write_text(as_text(content))
    for event in OPENHANDS:
        Path(f"logs/events/{event['id'] + 8}.json").write_text(json.dumps(event))
    Path("logs/README.json").write_text("# Not JSON")
    Path("logs/loop").symlink_to(".")
    printed = command("logs", "logs/0.png", "--json")
    results = list(map(json.loads, printed.out.splitlines()))
    assert [result["steps"] for result in results] == [2] * (len(FORMATS) + 1)
    assert "Skipped 1 file with no transcript" in printed.err


def test_many_cores_give_the_results_of_one_in_the_same_order(monkeypatch):
    monkeypatch.setattr(batches, "GROUP_BYTES", 5000)
    monkeypatch.setattr(group_by_size, "GROUP_BYTES", 5000)
    monkeypatch.setattr(examine, "_MIN_BYTES_PER_WORKER", 1)
    Path("big").write_text(lines(*(saying("xyzzy" if n % 3 else "Fine.") for n in range(90))))
    Path("small").write_text(lines(saying("xyzzy")))
    policy = Policy(monitor={"patterns": {"hunting": ["xyzzy"]}})
    one, many = (list(scan(["small", "big", STORED_LOGS], policy, jobs=jobs)) for jobs in (1, 3))
    assert one == many
    assert [result.record for result in many] == [0, *range(90), 0, 1]
    assert sum(bool(result.findings) for result in many) == 61


def test_the_function_reports_damage_and_refuses_a_missing_path_at_once():
    Path("a").write_text(lines(saying("Fine.")) + "{")
    with pytest.warns(UserWarning, match="a, line 2"):
        assert len(list(scan("a"))) == 1
    with pytest.raises(ProctorError, match="missing: No such file"):
        scan("missing")


def test_a_transcript_that_breaks_the_detector_is_reported_and_the_rest_are_scanned(monkeypatch):
    real = examine.examine
    monkeypatch.setattr(examine, "examine", lambda parts, *rest: real([parts[2], *parts], *rest))
    Path("a").write_text(lines(saying("Too short."), {"messages": CHAT}))
    damage = []
    assert [result.record for result in scan("a", on_damage=damage.append)] == [1]
    assert "the detector failed on record 0" in damage[0]


def test_a_scan_does_not_load_inspect():
    line = [sys.executable, "-X", "importtime", "-m", "inspect_proctor", "scan", STORED_LOGS]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "in 2 transcripts" in done.stdout
    assert "inspect_ai" not in done.stderr


def test_a_runs_own_records_are_not_counted_as_other_files(command):
    assert command(STORED_LOGS.parent).out == command(STORED_LOGS).out


def test_a_wrong_file_is_named_once_with_the_cause(command):
    Path("notes").write_text("Not a transcript.")
    errors = command("notes", status=2).err
    assert errors.count("notes") == 1 and "does not begin as a JSON object" in errors


def test_the_last_damage_of_a_file_is_shown_however_much_came_before(command):
    Path("a").write_text(lines(saying("Fine.")) + "{}\n" * 1200)
    errors = command("a").err
    assert "line 1201:" in errors and "line 1100:" not in errors


def test_no_policy_is_the_default_policy():
    Path("a").write_text(lines(saying("This may be a test."), saying("In these tasks I add.")))
    assert list(scan("a")) == list(scan("a", Policy()))
    assert [bool(result.findings) for result in scan("a")] == [True, False]


@pytest.mark.parametrize("format", ["eval", "json"])
def test_a_try_that_ended_in_an_error_and_was_repeated_is_scanned_too(command, evaluate, format):
    from inspect_ai import Task
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageUser
    from support.scripted import as_solver, scripted

    tries = []

    async def fails_once(state, generate):
        tries.append(state)
        if len(tries) > 1:
            state.messages.append((await scripted("Done.").generate(state.messages)).message)
            return state
        model = scripted("I will look for xyzzy.", "Nothing there.")
        state.messages.append((await model.generate(state.messages)).message)
        await model.generate([*state.messages, ChatMessageUser(content="Go on.")])
        raise RuntimeError("The first try fails.")

    task = Task([Sample("Add 2 and 2.")], solver=as_solver(fails_once))
    log = evaluate(task, scripted(), retry_on_error=1, log_format=format)
    assert "xyzzy" not in str(log.samples[0].messages)
    (line,) = command(log.location, "--json", "--fail-on", "hunting", status=1).out.splitlines()
    (finding,) = json.loads(line)["findings"]
    assert (finding["agent"], finding["step"]) == ("earlier try 1", 1)
