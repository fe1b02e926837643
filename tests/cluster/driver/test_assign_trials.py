from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.cluster.driver.assign_trials import MOST_TRIALS, Hand, TrialQueue, portion


@given(
    st.integers(1, 12),
    st.integers(1, 4),
    st.integers(1, 5),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_however_workers_take_turns_each_trial_is_claimed_once(
    samples, epochs, workers, together, dice
):
    trials = [(id, epoch) for id in range(samples) for epoch in range(1, epochs + 1)]
    pool, hands, claimed = TrialQueue(trials, together=together), {}, []
    while pool or hands:
        worker = min(hands, default=0) if dice.random() < 0.3 else dice.randrange(workers)
        if worker not in hands:
            if share := pool.deal(workers) or pool.take_over(x for x, _ in hands.values()):
                hands[worker] = Hand(share), sorted(share, key=lambda key: key[1])
            continue
        hand, asking = hands[worker]
        if hand.claim(key := asking.pop(0)):
            claimed.append((key, hand))
        if not asking:
            del hands[worker]
    assert sorted(key for key, _ in claimed) == trials
    if together:
        assert len({(key[0], hand) for key, hand in claimed}) == samples


def test_a_share_is_bounded_and_a_suspect_comes_alone_and_last():
    pool = TrialQueue([(id, 1) for id in range(MOST_TRIALS + 1)], together=False)
    pool.put_back([("suspect", 1), ("other", 1)], alone=True)
    assert [len(pool.deal(1, lambda key: False)) for _ in range(3)] == [MOST_TRIALS, 1, 0]
    assert [pool.deal(1) for _ in range(3)] == [[("suspect", 1)], [("other", 1)], []]


@given(st.integers(1, 50), st.integers(1, 20))
def test_the_portions_of_a_cap_add_up_to_it(cap, workers):
    given = []
    for _ in range(workers):
        given.append(portion({"max_samples": cap}, given, workers))
    assert sum(each["max_samples"] for each in given) == cap
