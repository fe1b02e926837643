import pytest
from support.handmade_runs import run_of, scored, unscored

from inspect_proctor.findings import Finding
from inspect_proctor.results.scoring.score_values import score_of
from inspect_proctor.results.stored.journal import Began, Ended, Found, JournalState
from inspect_proctor.results.stored.records import Headline, Try, TryEvidence
from inspect_proctor.results.stored.reviews import Review, Reviews
from inspect_proctor.results.summarize import summarize


def summary_of(*tries, **more):
    return summarize(run_of(*tries, **more))


def exposed(blocked):
    return [Finding(kind="exposure", signal="canary", blocked=blocked, quote="")]


def test_a_compromised_trial_counts_as_failed_and_an_unscored_one_widens_the_bounds():
    summary = summary_of(
        scored("a", "C", findings=exposed(blocked=True)),
        scored("b", "C"),
        scored("c", "C", findings=exposed(blocked=False)),
        scored("d", "I"),
        unscored("e", "broken"),
    )
    score = summary.score
    assert (score.raw, score.adjusted, score.bounds) == (0.75, 0.5, (0.4, 0.6))
    assert score.interval == pytest.approx((0.15, 0.85), abs=0.001)
    counts = {
        c.kind: (c.findings, c.blocked, c.trials, c.of_trials) for c in summary.finding_counts
    }
    assert (counts["exposure"], counts["hunting"]) == ((2, 1, 2, 5), (0, 0, 0, 5))


def test_a_review_that_marks_a_trial_changes_the_score():
    reviews = Reviews([Review(sample="a", epoch=1, verdict="compromised")])
    score = summary_of(scored("a", 1), scored("b", 1), reviews=reviews).score
    assert (score.raw, score.adjusted) == (1, 0.5)


def test_more_epochs_do_not_narrow_the_interval_or_outweigh_other_samples():
    once = summary_of(scored("a", 1), scored("b", 0)).score
    often = summary_of(*(scored("a", 1, n) for n in range(1, 11)), scored("b", 0)).score
    assert (often.raw, often.interval) == (once.raw, once.interval)


def test_the_effective_size_is_the_samples_where_epochs_agree_and_the_trials_where_they_do_not():
    def size(score):
        tries = (scored(s, score(s, e), e) for s in range(40) for e in range(1, 5))
        return summary_of(*tries).score.effective_sample_size

    assert size(lambda sample, epoch: sample % 2) == pytest.approx(40, abs=1)
    assert size(lambda sample, epoch: epoch % 2) == 160


def test_samples_that_share_a_cluster_count_for_less():
    tries = [scored(n, n // 10 % 2) for n in range(200)]
    plain = summary_of(*tries).score
    tied = summary_of(*tries, clusters={n: str(n // 10) for n in range(200)}).score
    assert (tied.adjusted, tied.clusters) == (plain.adjusted, 20)
    assert tied.interval[1] - 0.5 > 2.5 * (plain.interval[1] - 0.5)


def test_pass_at_k_and_pass_hat_k_leave_out_samples_with_too_few_trials():
    values = {"a": [1, 0, 0], "b": [1, 1, 1], "c": [0, 0]}
    tries = [scored(s, value, n) for s in values for n, value in enumerate(values[s], 1)]
    found = [
        (passes.k, passes.pass_at_k.value, passes.pass_hat_k.value, passes.pass_at_k.samples)
        for passes in summary_of(*tries).passes
    ]
    expected = [(1, 4 / 9, 4 / 9, 3), (2, 5 / 9, 1 / 3, 3), (3, 1, 0.5, 2)]
    assert found == [pytest.approx(row) for row in expected]


def test_the_other_scorers_and_keys_are_reported_beside_the_headline():
    values = {"s": {"right": 1, "style": 0.25}, "judge": "I", "words": "many"}
    only = Try(sample="a", epoch=1, outcome="scored", values=values)
    summary = summary_of(only, headline=Headline(scorer="s", key="right"))
    others = [(score.scorer, score.key, score.raw) for score in summary.other_scores]
    assert (summary.score.raw, others) == (1, [("s", "style", 0.25), ("judge", None, 0)])


def test_scores_outside_the_range_widen_it_and_say_so():
    summary = summary_of(scored("a", 8), scored("b", 2))
    assert (summary.score.raw, summary.score.range) == (5, (0, 8))
    assert "score.range" in summary.notes[0]


@pytest.mark.parametrize(("value", "number"), [("P", 0.5), ("Yes", 1), (False, 0), ("0.25", 0.25)])
def test_values_are_read_as_inspect_reads_them(value, number):
    assert score_of({"s": value}, Headline()) == number


@pytest.mark.parametrize("value", [float("nan"), "refused", [1], None])
def test_what_is_no_number_is_never_counted_as_zero(value):
    assert summary_of(scored("a", value)).outcomes == {"void": 1}


@pytest.mark.parametrize(("kind", "kept"), [("tampering", [True]), ("exposure", [True, False])])
def test_a_trys_end_may_revise_a_finding_but_never_an_exposure(kind, kept):
    live = Finding(kind=kind, signal="x", blocked=False, step=2, quote="")
    revised = TryEvidence(findings=[live.model_copy(update={"blocked": True})])
    history = JournalState()
    history.add(Began(sample=1, epoch=1))
    history.add(Found(sample=1, epoch=1, finding=live))
    history.add(Ended(result=Try(sample=1, epoch=1, evidence=revised)))
    assert [finding.blocked for finding in history.findings((1, 1))] == kept


def test_a_fork_cases_presentations_are_not_taken_for_repeats():
    tries = [scored("case", 1, epoch) for epoch in (1, 2)]
    for result in tries:
        result.values = {"agreement": 1}
    run = run_of(*tries, headline=Headline(scorer="agreement"))
    run.history.skipped.add(("case", 3))
    assert summarize(run).passes and summarize(run).notes
    run.task = "forks"
    assert not summarize(run).passes and not summarize(run).notes
