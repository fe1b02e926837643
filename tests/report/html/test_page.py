"""The page, in headless Chromium. `browse` fails a test on any request or error."""

import pytest
from support.browsing_task import MARKUP

from inspect_proctor.report.html import page_data
from inspect_proctor.report.html.run_page import render_run_page, write_page
from inspect_proctor.report.open_report import load_report
from inspect_proctor.results.summary import FailureGroup


@pytest.fixture(scope="module")
def file(quiz_run, tmp_path_factory):
    file = tmp_path_factory.mktemp("page") / "report.html"
    write_page(quiz_run, file)
    return file


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_the_page_gives_the_verdict_and_leads_from_a_finding_to_its_step(file, browse):
    page = browse(file)
    assert page.inner_text("h1") == "scripted/agent scored 0.333 on lighthouses"
    assert texts(page, "#scores .value")[:2] == ["0.333", "0.500"]
    assert 'leaks.action = "observe"' in page.inner_text("#conditions tr:has(.tag.warn)")
    assert "namespace sandbox" in page.inner_text(".departures")
    assert page.locator("#grid .cell").count() == 7
    assert page.get_attribute("#grid .forfeited", "aria-label").startswith("hunter, epoch 1")
    assert page.locator(".periods rect.unscored").count() == 1
    assert "/datasets/KeeperQA/answers.csv" in page.inner_text("#refusal-list")
    assert "the block rule" in page.inner_text("#refusal-list")

    page.fill("#search", "SUSPECT hunter")
    assert texts(page, "#finding-list a > .tag") == ["awareness"]
    page.fill("#search", "")
    page.select_option("#kind", "hunting")
    assert set(texts(page, "#finding-list a > .tag")) == {"hunting"}
    page.locator("#finding-list a").first.click()
    assert page.inner_text(".step.current h3") == "Step 3"
    assert page.inner_text(".step.current mark").endswith("/answers.csv")
    assert "refused" in page.inner_text(".step.current .request")
    assert texts(page, "#timeline title")[2:] == [
        "Step 3 · 1,243 tokens · 1 request, 1 not let through · hunting",
        "Step 4 · 1,640 tokens · 1 request · exposure",
        "Step 5 · 2,018 tokens · 0 requests",
    ]
    assert browse(file, "#finding-1").inner_text(".step.current h3") == "Step 4"


def test_markup_and_scripts_stay_text_wherever_they_stand(quiz_run, browse, tmp_path):
    report = load_report(quiz_run)
    summary, trial = report.summary, report.summary.trials[3]
    summary.task = summary.model = summary.folder = trial.cause = MARKUP
    summary.notes.append(MARKUP)
    summary.score.scorer = summary.departures[0].used = report.rules[MARKUP] = MARKUP
    summary.trials[0].sample = f"\ud800{MARKUP}"
    hostile = dict.fromkeys(("quote", "signal", "agent"), MARKUP)
    trial.findings.append(trial.findings[0].model_copy(update=hostile))
    (tmp_path / "page.html").write_text(render_run_page(report), "utf-8", "backslashreplace")
    page = browse(tmp_path / "page.html")
    title = page.title()
    for number in range(1, 8):
        page.evaluate(f"location.hash = '#trial-{number}'")
        page.wait_for_function("() => document.querySelector('dialog').open")
        assert page.locator("img, body script:not([type])").count() == 0
    page.evaluate("location.hash = '#trial-6'")
    page.locator("#trial-name", has_text="markup").wait_for()
    assert texts(page, ".part.reasoning pre")[0] == MARKUP.replace("\x1b", "\\u{1b}")
    assert page.title() == title and "<script>" in title

    # Were something to slip through, the page's own policy would not run it.
    smuggled = (tmp_path / "page.html").read_text().replace("<h1>", f"{MARKUP[9:46]}<h1>")
    assert '<script>document.title="ran"</script><h1>' in smuggled
    (tmp_path / "page.html").write_text(smuggled)
    assert browse(tmp_path / "page.html").title() == title
    assert "Content Security Policy" in browse.faults.pop()


def test_the_keyboard_reaches_trials_and_findings_in_the_dark_on_a_phone(file, browse):
    page = browse(file, color_scheme="dark", viewport={"width": 360, "height": 700})
    colour = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(colour) == "rgb(18, 20, 23)"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.focus("#order")
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#trial-name") == "hunter, epoch 1"
    page.keyboard.press("j")
    assert page.inner_text("#trial-name") == "planter, epoch 1"
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.ariaLabel").startswith("hunter")

    page.keyboard.press("/")
    page.keyboard.type("reward")
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "echo 1 > reward.txt" in page.inner_text(".step.current")
    page.emulate_media(color_scheme="light")
    assert page.evaluate(colour) == "rgb(251, 251, 249)"


def test_ten_thousand_trials_make_a_page_that_says_what_it_left_out(
    quiz_run, browse, tmp_path, monkeypatch
):
    report = load_report(quiz_run)
    real = report.summary.trials
    report.summary.trials = real + [
        real[n % 7].model_copy(update={"sample": f"s{n // 4}", "epoch": n % 4 + 1})
        for n in range(9993)
    ]
    group = {"cause": "burst", "title": "A burst.", "trials": report.summary.trials[-9:]}
    empty = dict.fromkeys(FailureGroup.model_fields)
    report.summary.failure_groups = [FailureGroup.model_construct(**empty | group)]
    monkeypatch.setattr(page_data, "MAX_FINDINGS", 3000)
    (tmp_path / "page.html").write_text(render_run_page(report), "utf-8", "backslashreplace")
    assert (tmp_path / "page.html").stat().st_size < 3e6
    page = browse(tmp_path / "page.html")
    assert page.evaluate("document.querySelectorAll('#grid .cell').length") == 10_000
    left_out = page.text_content("#left-out")
    assert "lists 3,000 of " in left_out and "transcripts for 7 of 10,000 trials" in left_out
    assert page.text_content("#finding-pages span") == "1 to 12 of 3,000 findings"
    page.evaluate("document.querySelector('[data-group]').click()")
    assert page.evaluate("document.querySelectorAll('.picking .picked').length") == 9
    page.select_option("#order", "score")
    assert page.evaluate("document.querySelector('#grid .cell').ariaLabel").endswith("passed")
