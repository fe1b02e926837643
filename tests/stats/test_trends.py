import numpy as np
import pytest

from inspect_proctor.stats.trends import burst, concentration, trend


@pytest.mark.parametrize(("epochs", "arrange"), [(1, np.tile), (4, np.tile), (4, np.repeat)])
def test_ordinary_failures_seldom_look_like_a_burst_a_bad_worker_or_drift(epochs, arrange):
    """Most samples always pass or always fail, and each keeps to one worker."""
    random, samples = np.random.default_rng(0), arrange(np.arange(30), epochs)
    runs = random.random((300, len(samples))) < random.beta(0.2, 0.4, (300, 30))[:, samples]
    p = [
        (
            burst(run, samples).p,
            concentration(run, samples, samples % 3).min(),
            trend(run * 1.0, samples).p,
        )
        for run in runs
    ]
    assert np.all(np.mean(np.less(p, 0.01), axis=0) <= 0.02)


def test_a_sorted_dataset_is_no_drift_where_epochs_can_show_it():
    samples = np.tile(np.arange(50), 3)
    assert trend((samples < 25) * 1.0, samples).p == 1
    assert burst(samples < 25, samples).p == 1


def test_a_burst_is_found_from_its_first_trial_to_its_last():
    marked = np.random.default_rng(0).random(300) < 0.02
    marked[140:152] = True
    found = burst(marked, np.tile(np.arange(100), 3))
    assert found.p < 1e-6 and (found.start, found.stop) == (140, 152)
