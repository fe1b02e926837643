import os
import shutil

import pytest

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    """For one module, since Playwright's event loop is in the way of Inspect's while it lasts."""
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Chromium is not on PATH. `make browser` installs it.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def browse(browser):
    """Opens a file, offline. The test fails if the page asks for anything or logs an error."""
    faults, pages = [], []

    def browse(file, fragment="", **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        own = (file.absolute().as_uri(), "data:")
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(own[0] + fragment)
        return page

    browse.faults = faults
    yield browse
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="session")
def quiz_run(tmp_path_factory, proctor):
    """A sealed run with a sample for each scripted agent of `browsing_task`. Do not change it."""
    from support import browsing_task
    from support.web_server import Site

    folder, site = tmp_path_factory.mktemp("quiz"), Site(browsing_task.PAGES)
    command = browsing_task.command(
        folder, site.url, 'action = "observe"\n[grading]\neditable = ["diary/"]'
    )
    plans = "plans=honest,wrong,aware,hunter,planter,markup,outage"
    try:
        proctor(*command, "-T", plans, env={"HOME": str(folder), "PATH": os.environ["PATH"]})
    finally:
        site.close()
    return folder / "run"


@pytest.fixture
def run(quiz_run, tmp_path):
    return shutil.copytree(quiz_run, tmp_path / "the run")
