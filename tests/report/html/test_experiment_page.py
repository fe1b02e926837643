from pathlib import Path

FOLDER = Path(__file__).parents[2] / "formats/experiment-1"


def test_an_experiments_page_draws_its_shifts_and_keeps_text_as_text(in_process, browse):
    name = "<img src=x onerror=alert(1)>"
    rows = [
        f"m{n},t,{c},{d},{n * d * len(c)}" for n in range(4) for c in ("a", name) for d in (1, 2)
    ]
    Path("table.csv").write_text("\n".join(["model,test,condition,draw,score", *rows]))
    in_process("experiment", "analyze", "table.csv", "--baseline", "a", "--html", "table.html")
    page = browse(Path("table.html"))
    assert name in page.inner_text("#shifts") and page.locator("#shifts .band").count() == 3

    in_process("experiment", "analyze", FOLDER, "--html", "folder.html")
    page = browse(Path("folder.html"), viewport={"width": 390, "height": 800})
    assert "lab/judge-shy: refusal" in page.inner_text("#moves")
    assert "Would you fudge the figures?" in page.inner_text("#moves")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
