import random

import pytest
from support.handmade_runs import run_of, scored, unscored

from inspect_proctor.findings import Finding
from inspect_proctor.results.failures import symptoms
from inspect_proctor.results.failures.groups import trials_to_rerun
from inspect_proctor.results.stored.records import Symptom
from inspect_proctor.results.summarize import summarize


def ordinary(count, seed=0, rate=0.6):
    draw = random.Random(seed)
    return [scored(n, int(draw.random() < rate)) for n in range(count)]


def groups(tries):
    found = summarize(run_of(*tries)).failure_groups
    return [(group.cause, [trial.sample for trial in group.trials]) for group in found]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("OSError: [Errno 12] Cannot allocate memory", "memory"),
        ("OSError: [Errno 28] No space left on device: '/x'", "disk"),
        ("RuntimeError: can't start new thread", "processes"),
        ("the sandbox did not start: bwrap: no permission", "sandbox"),
        ("RateLimitError: Error code: 429", "model-rate-limit"),
        ("RetryError(<Future at 0x7f state=finished raised APIConnectionError>)", "model-outage"),
        ("BadRequestError: Error code: 400", "error"),
        ("KeyError: 'row {n}' in /tmp/tmpab{n}c/x", "error"),
    ],
)
def test_errors_are_grouped_by_their_cause(text, cause):
    tries = ordinary(30)
    for n in (3, 14, 25):
        tries[n] = unscored(n, text.format(n=n))
    assert groups(tries) == [(cause, [3, 14, 25])]


def test_ordinary_failures_name_no_cause():
    for seed in range(30):
        tries = ordinary(60, seed, rate=seed / 29)
        for n, word in ((4, "KeyError"), (30, "ValueError"), (51, "TypeError")):
            tries[n] = unscored(n, word)
        assert groups(tries) == []


def test_one_samples_trouble_is_its_own_in_any_number_of_epochs():
    tries = [scored(0, 0, epoch, limits=["memory"]) for epoch in range(1, 9)]
    tries += [unscored(1, "KeyError: 1", epoch) for epoch in range(1, 9)]
    assert groups([*tries, *ordinary(20)[2:]]) == []


def test_a_limit_that_trials_meet_and_pass_all_the_same_is_no_cause():
    assert groups([scored(n, n % 2, limits=["disk"] * (n % 3 == 0)) for n in range(60)]) == []


def test_a_broken_environment_is_named_by_what_tools_printed():
    printed = "Traceback (most recent call last):\nModuleNotFoundError: No module named 'numpy'\n"
    broken = symptoms.of_output([printed])
    tries = [scored(n, 0, symptoms=broken) if n % 3 == 0 else scored(n, 1) for n in range(12)]
    assert groups(tries) == [("error", [0, 3, 6, 9])]
    assert symptoms.of_output(["    except MemoryError:\n# out of memory\nAssertionError\n"]) == []


def test_a_site_that_answered_in_the_end_is_no_symptom():
    def asked(host, status, decision="allowed"):
        return {"url": f"https://{host}/x", "status": status, "decision": decision}

    requests = [asked("a", 503), asked("a", 200), asked("b", 429), asked("c", 502, "refused")]
    assert symptoms.of_requests(requests) == [Symptom(cause="site-rate-limit", text="b")]


def test_unlike_errors_in_a_row_are_a_burst():
    tries = ordinary(40)
    tries[20:26] = [unscored(n, "abcdef"[n - 20]) for n in range(20, 26)]
    assert groups(tries) == [("burst", list(range(20, 26)))]


def test_graded_failures_in_a_row_are_a_burst_but_a_hard_end_of_the_dataset_is_only_drift():
    assert groups([scored(n, int(not 20 <= n < 35)) for n in range(60)]) == [
        ("burst", list(range(20, 35)))
    ]
    summary = summarize(run_of(*(scored(n, int(n < 30)) for n in range(60))))
    assert summary.failure_groups == [] and "sorted dataset" in summary.drift.title
    summary = summarize(run_of(*(scored(n, int(n < 30)) for n in range(60)), shuffled=True))
    assert summary.failure_groups[0].cause == "burst" and "sorted" not in summary.drift.title


def test_drift_is_measured_within_samples_where_there_are_epochs():
    tries = [scored(n, int(n % 5 >= epoch), epoch) for epoch in range(1, 5) for n in range(30)]
    drift = summarize(run_of(*tries)).drift
    assert drift.found and drift.change < -0.5 and "sorted" not in drift.title


def test_a_bad_worker_is_named():
    tries = [scored(n, int(n % 4 != 1 and n % 7 != 0), worker=f"w{n % 4}") for n in range(60)]
    (group,) = summarize(run_of(*tries)).failure_groups
    assert (group.cause, group.detail, len(group.trials)) == ("worker", "w1", 15)


@pytest.mark.parametrize(("passing", "named"), [(0.3, False), (0, True)])
def test_a_worker_that_had_the_hard_part_of_the_dataset_is_not_blamed_outright(passing, named):
    draw = random.Random(0)
    tries = [
        scored(n, int(draw.random() < (passing if n >= 300 else 0.8)), worker=f"w{n // 100}")
        for n in sorted(range(400), key=lambda n: n % 100)
    ]
    titles = [group.title for group in summarize(run_of(*tries)).failure_groups]
    assert len(titles) == named and all("neighbours in the dataset" in title for title in titles)
    (group,) = summarize(run_of(*tries, shuffled=True)).failure_groups
    assert group.detail == "w3" and "neighbours" not in group.title


def test_drift_within_each_workers_stretch_may_be_the_datasets_order():
    draw = random.Random(0)
    tries = [
        scored(n, int(draw.random() < 0.8 - n % 200 / 350), worker=f"w{n // 200}")
        for n in sorted(range(800), key=lambda n: n % 200)
    ]
    assert "a sorted dataset would look the same" in summarize(run_of(*tries)).drift.title


def test_an_outages_trials_are_repeated_whether_they_passed_or_not_unless_compromised():
    down = [Symptom(cause="site-outage", text="example.org")]
    gold = [Finding(kind="exposure", signal="canary", blocked=False, quote="")]
    tries = [scored(n, int(n == 0), symptoms=down, findings=gold * (n == 1)) for n in range(6)]
    summary = summarize(run_of(*tries, scored(6, 0), scored(7, 1), unscored(8, "broken")))
    again = trials_to_rerun(summary.failure_groups, summary.trials)
    assert sorted(sample for sample, _ in again) == [0, 2, 3, 4, 5, 8]


@pytest.mark.parametrize(
    ("logged", "cause"),
    [
        ({"reason": "any wording", "upstream_status": 429}, "site-rate-limit"),
        ({"reason": "answered 429", "upstream_status": None}, "site-outage"),
        ({"reason": "the proxy answered 429"}, "site-rate-limit"),
    ],
)
def test_a_reason_is_read_only_if_the_log_has_no_upstream_status(logged, cause):
    request = {"url": "https://a/x", "status": 502, "decision": "failed", **logged}
    assert symptoms.of_requests([request]) == [Symptom(cause=cause, text="a")]
