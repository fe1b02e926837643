import json
from pathlib import Path

import pytest
from support.handmade_runs import run_of, scored

from inspect_proctor.errors import InputError
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.vault_labels import VaultLabel, VaultOrigin, make_canary
from inspect_proctor.report.redact import public_summary
from inspect_proctor.report.trials_csv import trial_table
from inspect_proctor.results.compare_runs import compare
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.public_ids import pseudonym, revealing_ids
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.scoring.reducers import Reduction
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.results.summarize import summarize

OLD_PUBLIC_CSV = Path(__file__).parents[1] / "formats/outputs-1/public.csv"
LEAK = Finding(kind="exposure", signal="canary", blocked=False, quote="gold")


def label(own, stem="a" * 12, **more):
    fields = {"id": "vault", "release": 1, "split": "holdout", "number": 1} | more
    return VaultLabel(canary=make_canary(stem, f"{own:020x}"), **fields)


def vault_run(numbers, release, knows):
    run = run_of(*(scored(f"q{n}", int(n in knows)) for n in numbers))
    run.labels = {f"q{n}": label(n, release=release) for n in numbers}
    run.vault = VaultOrigin(private=True, draws=[])
    return run


def read_back(run, name, *, hidden=True):
    summary = summarize(run)
    if hidden:
        summary = public_summary(summary, (), run.labels, run.content_starts)
    is_csv = name.endswith(".csv")
    text = trial_table(summary) if is_csv else json.dumps(summary.model_dump(mode="json"))
    Path(name).write_text(text, "utf-8")
    return open_run(Path(name), ScoreChoice(), tables=True)


def figures(first, second):
    return compare(first, second).model_dump(include={"difference", "interval", "p", "pairs"})


@pytest.mark.parametrize("form", ["csv", "json"])
def test_public_files_of_two_releases_give_what_the_runs_give(form):
    a, b = vault_run(range(1, 21), 1, range(19)), vault_run(range(15, 35), 2, range(17, 30))
    shown = read_back(a, f"a.{form}"), read_back(b, f"b.{form}")
    assert figures(*shown) == figures(a, b) == figures(a, shown[1])
    assert compare(*shown).pairs == 6 and "q1" not in Path(f"a.{form}").read_text()


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_report_read_back_keeps_its_ids_range_reducer_and_clusters(form, hidden):
    ids = ["-1", "=a", "@b", "+c", "007", "total", "NA", "#d", "sum"]

    def run(shift):
        tries = [
            scored(id, -1 - (n + epoch * shift) % 4, epoch, findings=[LEAK] * (n == shift))
            for n, id in enumerate(ids)
            for epoch in (1, 2)
        ]
        made = run_of(*tries, headline=Headline(range=(-5, 0), reducer="max"), cluster="topic")
        made.reduction = Reduction("max")
        made.clusters = {id: f"topic {n // 2}" for n, id in enumerate(ids)}
        return made

    a, b = run(1), run(2)
    shown = read_back(a, f"a.{form}", hidden=hidden), read_back(b, f"b.{form}", hidden=hidden)
    assert figures(*shown) == figures(a, b) == figures(a, shown[1])
    assert compare(*shown).pairs == len(ids)
    assert ("topic 1" in Path(f"a.{form}").read_text("utf-8")) != hidden


def test_a_pseudonym_needs_the_items_own_secret_and_tells_nothing_of_the_shared_one():
    name = pseudonym("q1", label(1))
    assert name == pseudonym("q1", label(1, stem="b" * 12, release=2, anchor=True))
    # A generated item has another canary under another nonce.
    assert name not in (pseudonym("q1", label(2)), pseudonym("q1-again", label(1)))


def test_ids_that_are_only_places_are_never_paired():
    old = open_run(OLD_PUBLIC_CSV, ScoreChoice(), tables=True)
    with pytest.raises(InputError, match="by their place in the run"):
        compare(old, old)

    a = read_back(run_of(scored("What is one?", 1), scored("q2", 1)), "a.csv")
    b = read_back(run_of(scored("What is two?", 0), scored("q2", 1)), "b.csv")
    result = compare(a, b)
    assert (result.pairs, result.difference, result.unmatched.a) == (1, 0, ["sample 1"])

    Path("own.csv").write_text("sample,score\nsample 1,1\nsample 2,0\n")
    own = open_run(Path("own.csv"), ScoreChoice(), tables=True)
    assert compare(own, own).pairs == 2


@pytest.mark.parametrize(
    "targets, hidden",
    [
        ({"q1-paris": "Paris", "q2": "Rome"}, {"q1-paris"}),
        ({"city_new_york": "NewYork", "q2": "Rome"}, {"city_new_york"}),
        ({"sum-42": "42", "sum-7": "7"}, {"sum-42", "sum-7"}),
        ({"q1-B": "B", "q2-A": "A", "q3-B": "B"}, {"q1-B", "q2-A", "q3-B"}),
        ({"which-keeper-logged": "x", "q2": "y"}, {"which-keeper-logged"}),
        ({"q1": "5", "q2": "2", "q3": "9", "q4": "14"}, set()),
        ({"part-a-1": "A", "part-a-2": "B", "part-a-3": "C"}, set()),
        ({1: "1", 2: "2"}, set()),
    ],
)
def test_an_id_is_hidden_where_it_is_made_from_its_target_or_question(targets, hidden):
    marks = {id: f"Whichkeeperloggedthestorm?\n{target}" for id, target in targets.items()}
    assert revealing_ids(marks) == hidden
