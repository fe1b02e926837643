import io

from rich.console import Console
from rich.text import Text

from inspect_proctor.terminal.labelled_rows import (
    DETAIL,
    ESSENTIAL,
    NORMAL,
    Fact,
    show_labelled_rows,
    show_one_screen,
)


def one_screen(facts):
    console = Console(file=io.StringIO(), width=80)
    show_one_screen([Text("Verdict")], facts, [Text("Footer")], console)
    return console.file.getvalue().splitlines()


def test_a_full_screen_loses_details_first_and_keeps_the_order_of_the_rest():
    details = [Fact("Detail", f"detail {number}", DETAIL) for number in range(30)]
    lines = one_screen([*details, Fact("Normal", "kept", NORMAL), Fact("Last", "kept", ESSENTIAL)])
    assert len(lines) == 23
    assert lines[2:4] == ["Detail     detail 0", "           detail 1"]
    assert lines[-3:] == ["Normal     kept", "Last       kept", "Footer"]


def test_essential_facts_are_cut_to_one_row_and_none_is_left_out():
    facts = [Fact(f"Row {number}", "word " * 40, ESSENTIAL, max_rows=3) for number in range(20)]
    rows = one_screen(facts)[2:-1]
    assert len(rows) == 20
    assert all(len(row) <= 80 and row.endswith("...") for row in rows)


def test_a_narrow_terminal_puts_the_text_under_its_label():
    console = Console(file=io.StringIO(), width=30)
    show_labelled_rows([("Label", ["some \x1b text"]), ("Empty", [])], console)
    assert console.file.getvalue() == "Label\n  some \\x1b text\n"
