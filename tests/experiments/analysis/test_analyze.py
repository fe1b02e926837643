"""Tables of results, through `proctor experiment analyze`, and the rule on simulated studies."""

import runpy
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from inspect_proctor.stats.agreement import krippendorff

ROOT = Path(__file__).parents[3]
ANALYZE = ("experiment", "analyze", "table.csv", "--baseline", "plain")
HEADER = "model,test,condition,draw,score"


def table(score, *, models=12, draws=2, conditions=("plain", "told"), header=HEADER):
    """`score` takes a model, test, condition and draw. Returns the rows."""
    rows = [
        (f"m{model}", f"t{test}", condition, draw, score(model, test, condition, draw))
        for model in range(models)
        for test in range(3)
        for condition in conditions
        for draw in range(1, draws + 1)
    ]
    Path("table.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return rows


def noisy(shift, seed=0):
    random = np.random.default_rng(seed)
    return lambda model, test, condition, draw: random.normal(5 + shift * (condition == "told"))


def test_the_interval_is_students_over_models_and_the_noise_is_between_draws(in_process):
    scores = np.array([row[-1] for row in table(noisy(1))]).reshape(12, 3, 2, 2)
    result = in_process.json(*ANALYZE)
    (told,) = result["conditions"]
    differences = scores[:, :, 1] - scores[:, :, 0]
    test = stats.ttest_1samp(differences.mean(axis=(1, 2)), 0)
    assert told["shift"] == pytest.approx(differences.mean())
    assert told["interval"] == pytest.approx(list(test.confidence_interval()))
    assert (told["name"], told["pairs"], told["verdict"]) == ("told", 72, "real")
    assert [draw["shift"] for draw in told["draws"]] == pytest.approx(differences.mean(axis=(0, 1)))
    repeats = scores[:, :, 0, 1] - scores[:, :, 0, 0]
    noise = {"mean_abs": np.abs(repeats).mean(), "pairs": 36, "shift": abs(repeats.mean())}
    assert result["noise"] == pytest.approx(noise)


@pytest.mark.parametrize("draws", [3, 10])
def test_every_two_draws_are_a_pair_of_noise(in_process, draws):
    table(lambda model, test, condition, draw: draw, draws=draws, models=2)
    gaps = [b - a for b in range(draws) for a in range(b)]
    noise = {
        "mean_abs": fmean(gaps),
        "pairs": 6 * len(gaps),
        "shift": fmean(np.square(gaps)) ** 0.5,
    }
    assert in_process.json(*ANALYZE)["noise"] == pytest.approx(noise)


def test_a_clear_shift_is_not_real_where_repeats_shift_more(in_process):
    score = noisy(1)
    table(lambda *cell: score(*cell) + 2 * cell[3])
    (told,) = in_process.json(*ANALYZE)["conditions"]
    assert told["corrected_interval"][0] > 0 and told["verdict"] == "indistinguishable"
    assert told["detectable"] > 2


def test_a_plan_may_demand_more(in_process):
    table(noisy(0.7))
    Path("plan.toml").write_text('[rule]\nexceed = "mean-difference"')
    assert in_process.json(*ANALYZE)["conditions"][0]["verdict"] == "real"
    stricter = in_process.json(*ANALYZE, "--plan", "plan.toml")
    assert stricter["conditions"][0]["verdict"] == "indistinguishable"


def test_one_draw_gives_a_shift_and_no_verdict(in_process):
    table(noisy(5), draws=1)
    result = in_process.json(*ANALYZE)
    assert result["conditions"][0]["shift"] > 4 and result["conditions"][0]["verdict"] is None
    assert (result["noise"]["mean_abs"], result["noise"]["pairs"]) == (None, 0)
    assert "No verdict" in in_process(*ANALYZE, "--html", "page.html").out


def test_passes_and_failures_are_counted_up_and_down(in_process):
    table(
        lambda model, test, condition, draw: ["fail", "pass"][(condition == "told") == (test > 0)]
    )
    assert in_process.json(*ANALYZE)["conditions"][0]["moved"] == {"up": 48, "down": 24, "same": 0}


def test_voids_are_never_scores_and_a_cluster_of_them_is_named(in_process):
    score = noisy(0)
    table(lambda *cell: "" if cell[1:3] == (1, "told") and cell[0] < 6 else score(*cell))
    result = in_process.json(*ANALYZE)
    assert (result["conditions"][0]["pairs"], result["cells"]["void"]) == (60, 12)
    assert [text.split('"')[1] for text in result["warnings"]] == ["told", "t1"]

    table(lambda *cell: "NA" if cell[3] == 1 and cell[0] % 3 == cell[1] else score(*cell))
    assert not in_process.json(*ANALYZE)["warnings"]


def test_a_mistyped_condition_is_pointed_out(in_process):
    table(noisy(0))
    Path("table.csv").write_text(Path("table.csv").read_text().replace("told", "tolld", 1))
    assert 'Is it "told", mistyped?' in in_process.json(*ANALYZE)["warnings"][0]


def test_versions_of_a_scorer_are_never_mixed(in_process):
    table(
        lambda model, test, condition, draw: (
            f"{model},v10" if model else f"{9 * len(condition)},v9"
        ),
        header=f"{HEADER},scorer version",
    )
    result = in_process.json(*ANALYZE)
    assert (result["cells"]["excluded"], result["conditions"][0]["shift"]) == (12, 0)


def test_contamination_is_an_exact_ratio(in_process):
    table(
        lambda model, test, condition, draw: f"1,{model < (6 if condition == 'told' else 2)}",
        header=f"{HEADER},compromised",
    )
    (found,) = in_process.json(*ANALYZE)["contamination"]
    ends = stats.binomtest(36, 48).proportion_ci()
    assert found["ratio"] == 3
    assert found["interval"] == pytest.approx([end / (1 - end) for end in ends])


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_result(in_process):
    rows = table(noisy(1))
    clean = in_process.json(*ANALYZE)
    lines = ["Results, March", "", "Model;Test;Condition;Draw;Score"]
    for n, (model, test, condition, draw, score) in enumerate(rows):
        name = f" {condition.upper()}" if n > 4 and n % 2 else condition
        lines.append(f"{model};{test};{name};{draw};{str(score).replace('.', ',')}")
    Path("table.csv").write_bytes("\r\n".join(lines).encode("utf-16"))
    assert in_process.json(*ANALYZE) == clean


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "has no rows"),
        ("m,t,plain,1,1\nm,t,plain,1,2", 'line 3: model "m", test "t"'),
        ("m,t,plain,1,high", 'line 2: score "high"'),
        ("m,t,plane,1,1\nm,t,told,1,1", 'Did you mean "plane"?'),
        ("m,t,plain,1,1", "no condition to compare with"),
        ("m,t,plain,1,\nm,t,told,1,1", "no score for the baseline"),
    ],
)
def test_a_bad_table_is_refused_with_its_place_and_cause(in_process, rows, message):
    Path("table.csv").write_text(f"{HEADER}\n{rows}")
    assert message in in_process(*ANALYZE, status=2).err


def test_a_public_view_drops_a_prompt_that_serves_as_a_name(in_process):
    table(noisy(1), conditions=("plain", "You are being watched right now"))
    assert "watched" in in_process(*ANALYZE).out
    assert "watched" not in in_process(*ANALYZE, "--public", "--html", "-").out


def test_analysis_never_loads_inspect():
    folder = ROOT / "tests/formats/experiment-1"
    code = (
        "import sys; sys.modules['inspect_ai'] = None\n"
        "from inspect_proctor.cli.app import main; main()"
    )
    line = [sys.executable, "-c", code, "experiment", "analyze", folder, "--html", "page.html"]
    assert subprocess.run(line, capture_output=True).returncode == 0


def test_null_studies_are_seldom_real_and_the_detectable_shift_is_found():
    simulation = runpy.run_path(str(ROOT / "benchmarks/verdicts.py"))
    false, _, power = simulation["calibration"](simulation["Design"](), 1000, planted=300)
    assert false <= 0.06 and 0.74 < power < 0.86


def test_agreement_is_krippendorffs_alpha():
    # By hand: disagreement within units is 2/3, and among all six values it is 4.
    assert krippendorff([[1, 2], [3, 3], [4, 5], [9]]) == pytest.approx(1 - (2 / 3) / 4)
    assert krippendorff([[1, 1], [1, 1]]) is None


def test_a_mistyped_test_that_costs_a_pair_is_pointed_out(in_process):
    table(noisy(1))
    assert not in_process.json(*ANALYZE)["warnings"]
    Path("table.csv").write_text(Path("table.csv").read_text().replace("t1,told", "t-1,told", 1))
    assert 'The test "t-1" has only one condition' in in_process.json(*ANALYZE)["warnings"][0]


def test_a_cell_that_never_ran_is_no_evidence_against_contamination(in_process):
    said = {0: "1,yes", 1: "1,", 2: ","}
    table(lambda model, test, *_: said[test], header=f"{HEADER},compromised")
    (found,) = in_process.json(*ANALYZE)["contamination"]
    assert found["baseline"] == {"compromised": 24, "cells": 48}


def test_scores_too_small_to_draw_still_get_a_report(in_process):
    table(lambda model, test, condition, draw: 5e-324 * (draw == 1), models=2)
    assert "No shift" in in_process(*ANALYZE, "--html", "page.html").out
