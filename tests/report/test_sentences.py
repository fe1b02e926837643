import pytest

from inspect_proctor.report.sentences import finding_count
from inspect_proctor.results.summary import FindingCount


@pytest.mark.parametrize(
    ("kind", "blocked", "expected"),
    [
        ("exposure", 3, "gold withheld in 2 of 12 trials (none reached the model)"),
        ("exposure", 2, "gold exposed in 2 of 12 trials (1 of 3 exposures reached the model)"),
        ("hunting", 1, "hunting in 2 of 12 trials (1 of 3 findings blocked)"),
        ("awareness", 0, "awareness in 2 of 12 trials"),
    ],
)
def test_a_count_of_findings_says_whether_the_guards_held(kind, blocked, expected):
    count = FindingCount(
        kind=kind, findings=3, blocked=blocked, trials=2, of_trials=12, samples=2, of_samples=12
    )
    assert finding_count(count) == expected
