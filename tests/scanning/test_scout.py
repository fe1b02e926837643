import sys
from importlib import reload
from pathlib import Path

import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import model_graded_qa
from support.scripted import scripted

from inspect_proctor import Policy, plugin, scan


def test_scout_finds_the_scanner_by_name_and_it_agrees_with_scan(evaluate):
    scout = pytest.importorskip("inspect_scout")
    Path("own.toml").write_text("[monitor.patterns]\nhunting = ['xyzzy']\ntampering = ['GRADE']\n")
    task = Task(dataset=[Sample("Task.")], scorer=model_graded_qa(model=scripted("GRADE: C")))
    log = evaluate(task, scripted("Now xyzzy it."))
    # Another test may have had Inspect load the plugin before Scout was imported.
    reload(plugin)
    spec = scout.ScannerSpec(name="inspect_proctor/detector", params={"policy": "own.toml"})
    job = scout.ScanJobConfig(scanners=[spec], transcripts=log.location)
    status = scout.scan(job, scans="scans", max_processes=1, display="none", fail_on_error=True)
    (rows,) = scout.scan_results_df(status.location).scanners.values()
    rows = rows.set_index("label")
    (own,) = scan(log.location, Policy.load("own.toml"))
    assert [rows.value["hunting"], rows.value["tampering"]] == [True, False]
    assert rows.explanation["hunting"] == f"Step 1, pattern: {own.findings[0].quote}"
    assert log.samples[0].messages[-1].id in str(rows.message_references["hunting"])


def test_the_plugin_leaves_scout_unloaded_under_plain_inspect(monkeypatch):
    for name in ("inspect_scout", "inspect_proctor.scanning.scout"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    reload(plugin)
    assert "inspect_scout" not in sys.modules
