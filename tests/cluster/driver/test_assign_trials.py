from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.cluster.driver.assign_trials import (
    MAX_TRIALS_PER_SHARE,
    ShareProgress,
    TrialQueue,
    caps_for_worker,
)


@given(
    st.integers(1, 12),
    st.integers(1, 4),
    st.integers(1, 5),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_however_workers_take_turns_each_trial_is_claimed_once(
    samples, epochs, workers, together, random
):
    trials = [(id, epoch) for id in range(samples) for epoch in range(1, epochs + 1)]
    queue, shares, claimed = TrialQueue(trials, keep_epochs_together=together), {}, []
    while queue or shares:
        worker = min(shares, default=0) if random.random() < 0.3 else random.randrange(workers)
        if worker not in shares:
            busy = [progress for progress, _ in shares.values()]
            share = queue.next_share(workers) or queue.take_over(busy)
            if share:
                shares[worker] = ShareProgress(share), sorted(share, key=lambda key: key[1])
            continue
        progress, asking = shares[worker]
        key = asking.pop(0)
        if progress.claim(key):
            claimed.append((key, progress))
        if not asking:
            del shares[worker]
    assert sorted(key for key, _ in claimed) == trials
    if together:
        assert len({(key[0], progress) for key, progress in claimed}) == samples


def test_a_share_is_bounded_and_a_suspect_comes_alone_and_last():
    queue = TrialQueue(
        [(id, 1) for id in range(MAX_TRIALS_PER_SHARE + 1)], keep_epochs_together=False
    )
    queue.put_back_isolated([("suspect", 1), ("other", 1)])
    assert [len(queue.next_share(1, lambda key: False)) for _ in range(3)] == [
        MAX_TRIALS_PER_SHARE,
        1,
        0,
    ]
    assert [queue.next_share(1) for _ in range(3)] == [[("suspect", 1)], [("other", 1)], []]


@given(st.integers(1, 50), st.integers(1, 20))
def test_the_workers_parts_of_a_cap_add_up_to_it(cap, workers):
    given = []
    for _ in range(workers):
        given.append(caps_for_worker({"max_samples": cap}, given, workers))
    assert sum(caps["max_samples"] for caps in given) == cap
