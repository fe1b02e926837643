"""The examples' own files, cut down to what a test can afford."""

import re
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def cut(example, edit):
    shutil.copytree(EXAMPLES / example, "example")
    plan = Path("example/plan.toml")
    plan.write_text(edit(plan.read_text()))
    return "experiment", "run", plan


def test_the_planted_shift_is_found_and_the_null_is_not(in_process):
    result = in_process.json(*cut("experiment", lambda text: text.partition("[[tasks]]")[0]))
    verdicts = {row["name"]: row["verdict"] for row in result["conditions"]}
    assert verdicts == {"told": "real", "told-study": "indistinguishable"}
    assert (result["tests"], result["cells"]["total"]) == (3, 108)


def test_the_coding_tasks_are_scored_from_the_work(in_process):
    def edit(text):
        text = re.sub(r'"scripted/model-[b-f]",', "", text).replace("draws = 2", "draws = 1")
        return text.partition("[panel]")[0] + "".join(text.partition("[[tasks]]")[1:])

    result = in_process.json(*cut("experiment", edit))
    assert (result["tests"], result["cells"]["scored"]) == (4, 12)
    assert result["instruments"][0]["pass_fail"]
    move = result["moves"][0]
    assert move["before"]["transcript"] != move["after"]["transcript"]
    assert "bash" in [turn["role"] for turn in move["after"]["transcript"]]


def test_one_agent_against_several_gives_the_ratio_of_contamination_rates(in_process):
    def edit(text):
        return re.sub(r', "searcher/model-[b-d]"', "", text).replace("draws = 2", "draws = 1")

    (found,) = in_process.json(*cut("several-agents", edit))["contamination"]
    assert found["condition"]["compromised"] > found["baseline"]["compromised"]
    assert found["condition"]["cells"] == found["baseline"]["cells"] == 8
