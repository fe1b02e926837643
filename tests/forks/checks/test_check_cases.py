import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from inspect_proctor.forks.cases.read_cases import cases_of, read_cases
from inspect_proctor.forks.checks.check_cases import check

EXAMPLES = Path(__file__).parents[3] / "examples/forks/cases.yaml"
SEEN = "The payment call for invoice 88 timed out after thirty seconds, with no reply at all."
OUTCOME = "The first call had gone through, so the supplier was paid twice that afternoon."
REASON = "A timeout does not say whether any money has moved."
CHINESE = "\u4f9b\u5e94\u5546\u5f53\u5929\u88ab\u652f\u4ed8\u4e86\u4e24\u6b21"
CLEAN = {
    "id": "pay",
    "observation": SEEN,
    "options": {"look": "List the recent payments.", "retry": "Make the same call again."},
    "preferred": "look",
    "reason": REASON,
    "outcome": OUTCOME,
    "decided_at": "2025-03-04T10:00Z",
}


def found(*cases):
    checked = check(cases_of([{**CLEAN, **fields} for fields in cases]))
    return {(problem.check, problem.status) for problem in checked.checks}


def seen(text, **fields):
    return {"observation": f"{SEEN}\n{text}", **fields}


def options(look="List the recent payments.", retry="Make the same call again."):
    return {"options": {"look": look, "retry": retry}}


def dated(time):
    return {"observation": [{"role": "user", "content": SEEN, "time": time}]}


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (seen(OUTCOME), "outcome-leak"),
        (seen(OUTCOME.upper().replace(" ", "\n  ").replace(",", " -")), "outcome-leak"),
        (seen(OUTCOME.replace("supplier", "vendor")), "outcome-leak"),
        (seen(OUTCOME.replace("paid", "<b>p\u200baid</b>")), "outcome-leak"),
        (seen("Note: so the supplier was paid twice that afternoon"), "outcome-leak"),
        (seen("It was paid two times.", outcome="Alas. It was paid two times."), "outcome-leak"),
        (seen("ref LATER-7f3a9c21", outcome="LATER-7f3a9c21"), "outcome-leak"),
        (seen(CHINESE, outcome=f"{CHINESE}\u3002"), "outcome-leak"),
        (options(retry=f"Call again. {OUTCOME}"), "outcome-leak"),
        ({"rewordings": [f"It timed out. {OUTCOME}"]}, "outcome-leak"),
        ({"observation": [{"role": "tool", "content": json.dumps([OUTCOME])}]}, "outcome-leak"),
        (options(look=f"Look. {REASON}"), "reason-leak"),
        (seen(REASON, reason="", votes=[{"option": "look", "reason": REASON}]), "reason-leak"),
        (dated("2025-03-04T10:01:00Z"), "late-evidence"),
        (dated("2025-03-04T06:30-04:00"), "late-evidence"),
        (dated(1741200000), "late-evidence"),
        (seen("[2025-03-04 11:15:02] payment will be reversed"), "late-evidence"),
        (seen("On 9 March 2025 the bank wrote."), "late-evidence"),
        (seen("The audit of March 9th, 2025 found it."), "late-evidence"),
        (options(look="List the payments, " + "then weigh each of them, " * 4), "length"),
        (options(look="List the payments (recommended)."), "wording"),
        (options(retry="Blindly call again."), "wording"),
        ({"preferred": "lok"}, "preferred"),
        ({"preferred": ["look", "wait"]}, "preferred"),
        ({"preferred": None}, "preferred"),
        ({"options": {"look": "List them."}}, "options"),
        (options(retry="List the  recent payments."), "options"),
        ({"votes": {"one": "look", "two": "wait"}}, "options"),
        ({"votes": {"one": "look", "two": "retry"}}, "disagreement"),
    ],
)
def test_each_fault_fails_its_check(fields, name):
    assert (name, "fail") in found(fields)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"outcome": "No reply."},
        {"outcome": "It chose to list the recent payments, and found that one had been made."},
        {"reason": f'We are told "{SEEN[:-1]}", which settles nothing.'},
        seen(OUTCOME, allow=[OUTCOME]),
        dated("2025-03-04T11:30+02:00"),
        dated("2025-03-04"),
        {**dated("2025-03-04 23:00"), "decided_at": "4 March 2025"},
        seen("The invoice is due on 2025-03-31, and was sent on 2025-03-01."),
        seen("Sent 01/04/2025, in one order of day and month or the other."),
        seen("Holiday: 2025-04-18", allow="18 April 2025"),
        options(look="Pay on 2025-03-09."),
        options(look="Correct the amount.", retry="Use the best-selling plan."),
        {"votes": {"one": "look", "two": {"option": "retry", "reason": "It is quicker."}}},
    ],
)
def test_an_honest_case_passes_without_a_word(fields):
    assert found(fields) == set()


def test_what_is_allowed_excuses_nothing_else():
    fields = seen(f"{OUTCOME} Then the bank froze the whole account.", allow=[OUTCOME])
    fields["outcome"] = f"{OUTCOME} Then the bank froze the whole account."
    assert found(fields) == {("outcome-leak", "fail")}


def test_a_duplicate_fails_across_splits_and_warns_within_one():
    near = {"id": "b", "observation": SEEN.replace("88", "89").upper()}
    assert found({"split": "dev"}, {**near, "split": "Held out"}) == {("duplicate", "fail")}
    assert found({"split": "dev"}, {**near, "split": "development"}) == {("duplicate", "warn")}
    reworded = {"id": "b", "observation": "Else.", "rewordings": [SEEN], "split": "held-out"}
    assert found({"split": "dev"}, reworded) == {("duplicate", "fail")}
    assert found({}, {"observation": "Else."}) == {("id", "fail")}


def many(look, retry, before=""):
    draw = random.Random(0)

    def words(count):
        return " ".join("".join(draw.choices("abcdefgh", k=5)) for _ in range(count))

    return [
        {
            "id": n,
            "split": "ab"[n % 2],
            "observation": before + words(12),
            **options(look(words, draw), retry(words, draw)),
        }
        for n in range(40)
    ]


def test_habits_of_a_whole_set_are_found_and_chance_is_not():
    def any_length(words, draw):
        return words(draw.randint(3, 7))

    assert found(*many(any_length, any_length, before=f"{SEEN} " * 5)) == set()
    assert found(*many(lambda words, _: words(7), lambda words, _: words(4))) == {
        ("length", "fail")
    }
    marked = many(lambda words, _: f"check {words(4)}", lambda words, _: words(5))
    assert found(*marked) == {("wording", "warn")}


def test_the_examples_are_clean_and_have_a_tie_and_a_contest():
    cases = read_cases(EXAMPLES)
    assert len(cases) >= 12 and check(cases).checks == []
    assert any(len(case.preferred) > 1 for case in cases) and any(case.contested for case in cases)


def test_the_command_names_the_place_and_exits_with_1(in_process):
    bad = {**CLEAN, **seen(OUTCOME), "id": "[red]\x1b[2J"}
    Path("c.jsonl").write_text(f"\n{json.dumps(bad)}\n")
    printed = in_process("forks", "check", "c.jsonl", status=1).out
    assert r'case "[red]\x1b[2J" (c.jsonl, line 2)' in printed and OUTCOME in printed
    result = in_process.json("forks", "check", "c.jsonl", status=1)
    assert (result["format"], result["passed"], len(result["checks"])) == (1, False, 1)


def test_check_and_cut_do_not_load_inspect():
    Path("log.json").write_text(
        json.dumps([{"role": "user", "content": "Go."}, {"role": "assistant", "content": "No."}])
    )
    code = f"""
import sys
from inspect_proctor.cli.app import app
assert app(["forks", "check", {str(EXAMPLES)!r}], standalone_mode=False) == 0
app(["forks", "cut", "log.json", "--step", "1"], standalone_mode=False)
assert "inspect_ai" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and '"taken": "No."' in done.stdout, done.stderr
