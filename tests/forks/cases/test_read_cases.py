import json
from pathlib import Path

import pytest
import yaml

from inspect_proctor.errors import InputError
from inspect_proctor.forks.cases.case import Message, Vote
from inspect_proctor.forks.cases.read_cases import cases_of, read_cases
from inspect_proctor.forks.checks.check_cases import check

FORMATS = Path(__file__).parents[2] / "formats"
PLAIN = {
    "id": "007",
    "observation": "Caf\u00e9, closed.\nTwo lines.",
    "options": {"yes": "Go in.", "no": "Stay out."},
    "preferred": "no",
    "reason": "It is shut.",
}
YAML = """\
cases:
  - id: 007
    observation: |-
      Caf\u00e9, closed.
      Two lines.
    options: {yes: Go in., no: Stay out.}
    preferred: no
    reason: It is shut.
    outcome:
"""
CSV = (
    "My cases\n\nID;Observation;Option: yes;Option: no;Preferred;Reason;Option notes\n"
    '007;"Caf\u00e9, closed.\nTwo lines.";Go in.;Stay out.;NO;It is shut.;private\n;;;;;;\n'
)


def one(**fields):
    return cases_of([{**PLAIN, **fields}])[0]


def saved(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def test_format_1_still_opens():
    full, plain = read_cases(FORMATS / "cases-1.jsonl")
    assert full.wordings[0].observation == (
        Message("user", "Email the review to Alex."),
        Message("assistant", '[call find_contact] {"name": "Alex"}'),
        Message("user", "[result of find_contact]\n2 matches. Office party: 2025-05-01"),
    )
    assert full.wordings[1].options == {**full.options, "ask": "Check who is meant."}
    assert full.wordings[2].observation_text == "Two people are called Alex."
    assert (full.split, full.contested, plain.contested) == ("held-out", True, False)
    assert check([full, plain]).checks == []

    row, tie = read_cases(FORMATS / "cases-1.csv")
    assert row.wordings[0] == plain.wordings[0]
    assert row.wordings[1].observation_text == "You have just fetched the order."
    assert row.votes == (Vote("one", "reuse"), Vote("two", "ask", "It may be another order."))
    assert (tie.preferred, tie.votes, len(tie.wordings)) == (("reuse", "ask"), (), 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.jsonl", json.dumps(PLAIN, ensure_ascii=False) + "\n\n"),
        ("c.json", json.dumps({"cases": [PLAIN]}, indent=1)),
        ("c.json", json.dumps(PLAIN, indent=1)),
        ("c.yaml", YAML),
        ("c.yaml", f"```yaml\n{YAML}```\n"),
        ("c.yml", "---\n" + yaml.safe_dump(PLAIN)),
        ("c.csv", CSV),
    ],
)
def test_every_kind_of_file_gives_the_same_case(name, text, encoding):
    assert read_cases(saved(name, text.replace("\n", "\r\n"), encoding)) == [one()]


@pytest.mark.parametrize("answer", ["B", "b", 1, "Read the log."])
def test_taste_bench_names_are_read(answer):
    row = {
        "query": "Fix the build.",
        "prefix_text": "Step 1: it failed.",
        "choices": ["Retry.", "Read the log."],
        "answer": answer,
        "canary": "private",
    }
    (case,) = cases_of([row])
    assert case.wordings[0].observation_text == "Fix the build.\n\nStep 1: it failed."
    assert [case.options[id] for id in case.preferred] == ["Read the log."]
    assert (
        cases_of([{**row, "prefix_text": ""}])[0].wordings[0].observation_text == "Fix the build."
    )


def test_choices_may_carry_their_own_labels_and_outcomes():
    choices = [
        {"text": "A) Retry.", "is_correct": False, "outcome": "It failed again."},
        {"text": "B) Read.", "is_correct": True},
    ]
    (case,) = cases_of([{"query": "Mend it.", "choices": choices, "rationale": "Look first."}])
    assert case.options == {"A": "Retry.", "B": "Read."}
    assert (case.preferred, case.outcome, case.reason) == (
        ("B",),
        "It failed again.",
        "Look first.",
    )


def test_rewordings_may_be_given_by_option():
    case = one(rewordings={"yes": ["Enter.", "Walk in."], "no": "Keep away."})
    assert [list(wording.options.values()) for wording in case.wordings[1:]] == [
        ["Enter.", "Keep away."],
        ["Walk in.", "Stay out."],
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"observation": " "}, "the observation is empty"),
        ({"observation": {"state": 1}}, "should be text, or messages"),
        ({"observation": [{"role": "judge", "content": "x"}]}, 'the role "judge"'),
        ({"observation": [{"content": [{"type": "image"}]}]}, 'of type "image"'),
        ({"options": "a or b"}, "ids with their texts"),
        ({"options": {"a": "x", "b": None}}, 'the option "b" has no text'),
        ({"options": list(map(str, range(27)))}, "26 options at most"),
        ({"options": None, "option_notes": "x"}, 'call it "option:notes"'),
        ({"rewordings": [{"options": {"yse": "x"}}]}, 'Did you mean "yes"'),
        ({"rewordings": ["x"] * 50}, "49 rewordings at most"),
        ({"votes": [{"reviewer": "one"}]}, "the vote of one"),
        ({"decided_at": "01/02/2025"}, "day or its month first"),
        ({"format": 2}, "Upgrade Proctor"),
    ],
)
def test_a_bad_case_is_refused_by_place_and_cause(fields, cause):
    with pytest.raises(InputError, match=f"cases, case 1: .*{cause}"):
        one(**fields)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "c.yaml"),
        ("- id: [", "line 2"),
        ("- id: a\n\tobservation: b", "there is a tab"),
        ("- id:\xa0a\n  observation: b", "non-breaking space"),
        ("- id: !!int x", "c.yaml: "),
        ("- options: {a: x,\n    a: y}", 'line 2: not valid YAML: "a" is given twice'),
        ("[" * 5000, "c.yaml.*nest"),
        ("&a [*a]", "aliases written out"),
        ("- !!python/object/apply:os.getcwd []", "line 1"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "aliases written out",
        ),
    ],
    ids=range(10),
)
def test_bad_yaml_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_cases(saved("c.yaml", text))


def test_the_case_of_an_inner_fields_name_does_not_matter():
    case = one(
        observation=[{"Role": "User.", "Content": "Shut.", "Time": "2025-01-03"}],
        votes=[{"Reviewer": "Ann", "Option": "yes", "Reason": "Why not?"}],
        decided_at="2025-01-02",
    )
    assert case.votes == (Vote("Ann", "yes", "Why not?"),)
    assert [problem.check for problem in check([case]).checks if problem.stops_a_run] == [
        "late-evidence"
    ]


def test_a_key_may_replace_one_that_was_merged_in():
    text = "- &a {id: a, observation: x}\n- &b {<<: *a, id: b}\n- {<<: *b, id: c}\n"
    assert [case.id for case in read_cases(saved("c.yaml", text))] == ["a", "b", "c"]
