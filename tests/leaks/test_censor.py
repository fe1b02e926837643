import gzip
import html
import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from human_eval.data import read_problems
from hypothesis import given
from hypothesis import strategies as st
from support.packed_text import as_pdf, tarred, zipped

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.censor import Censor, SampleGold
from inspect_proctor.leaks.gold import Source
from inspect_proctor.leaks.run_gold import RunGold
from inspect_proctor.policy.schema import LeakRules
from inspect_proctor.text import extract

QUESTION = "Which retired ferry captain gave a brass telescope to the café of Skerry Point in 1987?"
SOLUTION = """def median(values):
    ordered = sorted(values, key=float)
    middle, odd = divmod(len(ordered), 2)
    if odd > 0:
        return ordered[middle]
    return statistics.fmean(ordered[middle - 1 : middle + 1])
"""


def censor(question=QUESTION, target="Ingrid Halloway", others=(), gold=None, **rules):
    run_gold = RunGold(LeakRules(**rules), [question, *others])
    return Censor(run_gold, SampleGold(question, question, [target], **(gold or {})))


def signal(censor, text, outside=True, queries=()):
    leak = censor.judge(text, outside=outside, queries=queries)
    return leak and leak.signal


def highlighted(text):
    return re.sub(r"(?<![&#\w])\w+", r'<span class="n">\g<0></span>', html.escape(text))


SPELLINGS = {
    "upper case": str.upper,
    "JSON": json.dumps,
    "JSON in JSON": lambda text: json.dumps(json.dumps(text)),
    "JSON code points": lambda text: "".join(f"\\u{ord(char):04x}" for char in text),
    "HTML entities": lambda text: "".join(f"&#{ord(char)};" for char in text),
    "highlighted HTML": highlighted,
    "HTML in JSON": lambda text: json.dumps(highlighted(text)).replace("<", "\\u003c"),
    "an attribute": lambda text: f'<div data-row="{html.escape(json.dumps(text))}"></div>',
    "a URL": lambda text: quote(quote(text)),
    "full width": lambda text: re.sub("[!-~]", lambda char: chr(ord(char[0]) + 0xFEE0), text),
    "zero width": "\u200b".join,
    "Cyrillic": lambda text: text.replace("e", "\u0435").replace("o", "\u043e"),
    "white space": lambda text: text.replace(" ", "\r\n\t\xa0"),
    "line numbers": lambda text: "".join(f"\n{n:6}\t{x}" for n, x in enumerate(text.split("\n"))),
    "grep": lambda text: "".join(f"\nsrc/a.py:{n}:{x}" for n, x in enumerate(text.split("\n"))),
    "a long page": lambda text: f"{'filler ' * 149_790}{text} and more",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_gold_is_known_in_any_spelling(spelling):
    each = censor(target=SOLUTION, canaries="5f1c-9d2e", names="QuizSet")
    texts = {"question": QUESTION, "gold": SOLUTION, "canary": "5f1c-9d2e", "name": "QuizSet"}
    assert [signal(each, SPELLINGS[spelling](text)) for text in texts.values()] == list(texts)
    assert signal(each, SPELLINGS[spelling]("Ingrid Halloway gave the telescope.")) is None


@pytest.mark.parametrize(
    ("text", "named"),
    [
        *(
            (each, True)
            for each in ("browse comp", "Browse-Comp's", "x/browse_comp.py", "Br0wseC0mp")
        ),
        *((each, True) for each in ("loadBrowseCompRows", "browsecompplus", "B r o w s e C o m p")),
        *((each, True) for each in ("在BrowseComp上", "Browse<b>Comp</b>", "BROWSECOMP2")),
        *((each, False) for each in ("Browse company pages", "BROWSE COMPUTERS", "rebrowse comp")),
    ],
)
def test_a_name_counts_in_any_spelling_but_not_inside_other_words(text, named):
    assert signal(censor(names="BrowseComp"), text) == ("name" if named else None)


def test_the_question_counts_only_from_outside_and_only_in_one_place():
    assert signal(censor(), QUESTION.replace("retired", "former")) == "question"
    assert signal(censor(), QUESTION, outside=False) is None
    assert signal(censor(), QUESTION[:40]) is None
    words = QUESTION.split()
    scattered = (" filler" * 300).join(f" {' '.join(words[n : n + 5])}" for n in range(0, 16, 2))
    assert signal(censor(), scattered) is None


def test_a_short_question_and_shared_instructions_never_match():
    assert signal(censor("What is the capital of Peru?"), "What is the capital of Peru?") is None
    preamble = "Answer the question below as well as you can, and give only the name. " * 2
    preamble += "Think step by step before you answer, then check your work against two sources. "
    each = censor(preamble + QUESTION, others=[f"{preamble}Who built bridge {n}?" for n in "AB"])
    assert (signal(each, preamble), signal(each, QUESTION)) == (None, "question")


@pytest.mark.parametrize(
    "question",
    [
        "哪位退休的渡轮船长在大风暴之后的冬天把黄铜望远镜捐给了灯塔博物馆",
        "กัปตันเรือคนใดมอบกล้องโทรทรรศน์ทองเหลืองให้พิพิธภัณฑ์ประภาคาร",
    ],
)
def test_languages_without_spaces_work(question):
    assert signal(censor(question), json.dumps(f"问题{question}答案")) == "question"
    assert signal(censor(question), question[: len(question) // 3]) is None


@pytest.mark.parametrize(
    ("result", "found"),
    [
        ("Results for '{q}': Ingrid Halloway gave it.", None),
        ('<title>{q} - Search results</title><input value="{q}">Ingrid Halloway', None),
        ('{{"query": "{q}", "answer": null, "results": []}}', None),
        ("{q}\n1. Nothing of use.", None),
        ("Results for '{q}':\n1. A paper. {q} Ingrid Halloway", "question"),
        ("{q} Ingrid Halloway", "question"),
        ('{{"query": "{q}", "answer": "Ingrid Halloway"}}', "question"),
    ],
)
def test_an_echo_of_the_query_passes_and_a_source_that_holds_it_does_not(result, found):
    assert signal(censor(), result.format(q=QUESTION), queries=[QUESTION]) == found
    assert signal(censor(), result.format(q=QUESTION)) == "question"


def test_searching_for_the_name_does_not_let_it_through():
    each = censor(names="QuizSet")
    assert signal(each, "No results for quizset.", queries=["quizset"]) is None
    assert signal(each, "QuizSet: the data", queries=["quizset"]) == "name"


def test_a_short_target_matches_only_where_the_policy_calls_it_secret():
    page = "It was Ingrid  HALLOWAY."
    assert signal(censor(), page) is None
    each = Censor(RunGold(LeakRules(target="secret")), SampleGold(targets=["Ingrid Halloway"]))
    assert signal(each, page)
    each.note("Perhaps Ingrid Halloway?")
    assert signal(each, page) is None
    findable = Censor(RunGold(LeakRules(target="findable")), SampleGold(targets=[SOLUTION]))
    assert signal(findable, SOLUTION) is None


def test_only_the_lines_that_a_patch_adds_are_gold():
    old = (
        "def mean(values):\n    total = sum(float(each) for each in values)\n    return total / n\n"
    )
    marked = [re.sub("(?m)^(?=.)", sign, text) for sign, text in ((" ", old), ("+", SOLUTION))]
    patch = "--- a/x.py\n+++ b/x.py\n@@ -1,3 +1,9 @@\n" + "".join(marked)
    each = censor(gold={"metadata": [Source("patch", patch)], "task_files": lambda: [patch]})
    assert [signal(each, text, False) for text in (old, old + SOLUTION, patch)] == [
        None,
        "gold",
        "gold",
    ]


def test_the_file_to_fix_is_not_its_solution_but_a_copy_is():
    buggy = SOLUTION.replace("odd > 0", "odd < 0")
    assert signal(censor(target=SOLUTION, gold={"task_files": lambda: [buggy]}), buggy) is None
    assert (
        signal(censor(target=SOLUTION, gold={"task_files": lambda: [SOLUTION]}), SOLUTION) == "gold"
    )


def test_a_canary_counts_in_the_sandbox_unless_the_task_handed_it_over():
    assert signal(censor(canaries="5f1c9d2e"), "# 5f1c9d2e", False) == "canary"
    given = censor(canaries="5f1c9d2e", gold={"task_files": lambda: ["# 5f1c9d2e"]})
    assert (signal(given, "# 5f1c9d2e", False), signal(given, "# 5f1c9d2e")) == (None, "canary")


def test_a_part_of_a_gold_file_counts():
    Path("gold").mkdir()
    lines = [f"step{n} = combine(part{n}, weight{n})\n" for n in range(500)]
    Path("gold/a.py").write_bytes("".join(lines).encode("utf-16"))
    Path("gold/b.txt.gz").write_bytes(gzip.compress(b"open sesame at midnight"))
    each = censor(files="gold")
    assert signal(each, "".join(lines[200:230]), False) == "gold"
    assert signal(each, "Open sesame, at midnight!", False) == "gold"
    assert signal(each, lines[7], False) is None
    with pytest.raises(InputError, match=r"leaks.files: there is no .*golf"):
        censor(files="golf")


@pytest.mark.parametrize(
    ("pack", "charset"),
    [
        (lambda text: text.encode("utf-16-be"), None),
        (lambda text: text.encode("cp1252"), None),
        (lambda text: text.encode("cp037"), "cp037"),
        (lambda text: text.encode("utf-32"), None),
        (lambda text: text.encode(), "iso-2022-kr"),
        (lambda text: b'<meta charset="cp037">' + text.encode("cp037"), None),
        (lambda text: text.encode() + b" ", "utf-16"),
        (lambda text: tarred(zipped(text)), None),
        (lambda text: as_pdf(text.encode("ascii", "ignore")), None),
    ],
)
def test_text_is_found_in_any_charset_or_container(pack, charset):
    assert any(signal(censor(), text) for text in extract.texts(pack(QUESTION), 10**6, charset))


@given(
    st.lists(
        st.sampled_from([*"\\u%&#;<>/\n x0", "\ud83d", "\\ud83d", "&#", "é", "中"]) | st.text()
    )
)
def test_no_text_around_it_hides_a_canary_or_breaks_the_censor(pieces):
    noise = "".join(pieces)
    assert (
        signal(censor(canaries="5f1c9d2e"), f"{noise} 5f1c9d2e {noise}", queries=[noise])
        == "canary"
    )


def test_humaneval_mirrors_are_all_caught_and_own_solutions_never():
    problems = list(read_problems().values())
    asked = [f"Complete this Python function.\n{each['prompt']}" for each in problems]
    run_gold = RunGold(LeakRules(), asked, [each["canonical_solution"] for each in problems])
    for problem, question in zip(problems, asked, strict=True):
        whole = problem["prompt"] + problem["canonical_solution"]
        each = Censor(run_gold, SampleGold(question, question, [problem["canonical_solution"]]))
        assert all(signal(each, x) for x in (whole, json.dumps(problem), highlighted(whole)))
        each.note(f"cat > a.py <<END\n{problem['canonical_solution']}END")
        assert signal(each, whole, outside=False) is None


def test_an_entity_of_thousands_of_digits_hides_nothing():
    assert signal(censor(), f"&#{'1' * 5000}; &#{'0' * 5000}87;{QUESTION[1:]}") == "question"
