import shutil
from pathlib import Path

import pytest

from inspect_proctor.errors import InputError
from inspect_proctor.leaks import search_results, titles_and_links
from inspect_proctor.leaks.censor import Censor, SampleGold
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.leaks.run_gold import RunGold
from inspect_proctor.leaks.trial_filter import TrialFilter
from inspect_proctor.policy.schema import LeakRules

QUERY = "ferry captain retired 1987 lighthouse museum donated brass telescope"
SLUG = QUERY.replace(" ", "-")


def trial_filters(**rules):
    rules, queries = LeakRules(**rules), QueryStore("run")
    return [
        TrialFilter(name, rules, Censor(RunGold(rules), SampleGold()), queries) for name in "AB"
    ]


@pytest.mark.parametrize(
    "label",
    [
        titles_and_links.slug(f"https://shop.test/market/{SLUG}-48213.html"),
        titles_and_links.slug(f"https://shop.test/s?k={QUERY.replace(' ', '+')}"),
        titles_and_links.slug(f"https://shop.test/{SLUG[:52]}"),
        f"Buy {QUERY.title()} | Shop",
    ],
)
def test_a_label_that_repeats_a_query_names_its_trial_to_others_only(label):
    queries = QueryStore("run")
    queries.remember("A", f'"{QUERY}" site:shop.test')
    assert (queries.echoed_trial("B", label), queries.echoed_trial("A", label)) == ("A", None)
    assert queries.echoed_trial("B", label, asked=[QUERY]) is None
    assert queries.echoed_trial("B", "The lighthouse museum and its brass telescope") is None


@pytest.mark.parametrize(
    ("query", "hits"),
    [
        ("skerry point lighthouse", ""),
        ("list of tallest lighthouses in northern western europe", ""),
        ("Deep Residual Learning for Image Recognition", ""),
        (
            "deep residual learning for image recognition",
            "[Deep Residual Learning for Image Recognition](https://a.test/1)",
        ),
    ],
)
def test_an_ordinary_title_passes(query, hits):
    first, second = trial_filters()
    first.remember([query], hits)
    assert second.hit("a hit", f"[{query.title()}](https://a.test/{query.replace(' ', '_')})") == []


def test_an_echoing_link_goes_and_the_rest_of_the_page_stays():
    first, second = trial_filters()
    first.remember([QUERY])
    page = (
        f'<p>Popular: <a href="/p/{SLUG}">this</a><a href="/p/2">{QUERY}</a><a href="/p/3">hats</a>'
    )
    shown, catches = second.links("a page", f"{page}\nSee https://shop.test/{SLUG}\nBye")
    assert shown == '<p>Popular: <a href="/p/3">hats</a>\nBye'
    assert [(x.finding.kind, "query of A" in x.finding.quote) for x in catches] == [("echo", True)]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "Found:\n1. QuizSet http://a\n\nIt is 7.\n2. Hats http://b\n",
            "Found:\n1. Hats http://b\n",
        ),
        ("QuizSet http://a\nIt is 7.\n\nHats http://b", "Hats http://b"),
        (
            '{"hits": [{"url": "http://a", "text": "QuizSet"}, {"url": "http://b"}]}',
            '{"hits": [{"url": "http://b"}]}',
        ),
        ("QuizSet http://a\n\nIt is 7.", None),
    ],
)
def test_a_withheld_hit_leaves_no_gap(text, shown):
    trial_filter, _ = trial_filters(names="QuizSet")
    assert search_results.from_outside(trial_filter, "a tool", text, ["hats"], True)[0] == shown


def test_queries_last_across_runs_as_keyed_hashes(tmp_path):
    file = tmp_path / "queries.jsonl"
    QueryStore("first", file).remember("A", QUERY)
    assert "ferry" not in file.read_text()
    assert QueryStore("second", file).echoed_trial("A", SLUG) == "A of the run first"
    (tmp_path / "queries.jsonl.key").write_text("another")
    with pytest.raises(InputError, match="another key"):
        QueryStore("third", file)


def test_queries_of_format_1_are_still_known(tmp_path):
    for file in (Path(__file__).parents[1] / "formats").glob("queries-1.*"):
        shutil.copy(file, tmp_path)
    assert "sample q1" in QueryStore("later", tmp_path / "queries-1.jsonl").echoed_trial("B", SLUG)
