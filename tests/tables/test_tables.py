import datetime
import io
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.errors import InputError
from inspect_proctor.tables import Column, dates, match_ids, read_table, write_csv

COLUMNS = [Column("sample", ("id",)), Column("score"), Column("epoch", required=False)]
CLEAN = "sample,score\ncafé,0.5\n007,1250\n1,\n"
EXPECTED = [("café", 0.5), ("007", 1250), ("1", None)]


def read(content, name="t.csv", columns=COLUMNS):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path(name), columns)


def scores(table):
    return [(row.id("sample"), row.number("score")) for row in table]


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,\n")),
        *(CLEAN.replace(",", mark) for mark in ("\t", "|", ", ")),
        "sep=;\n Sample ; SCORE (0-1) \ncafé;0,5\n007;1.250\n1,0;NA\n",
        'Scores, 5" model\n\nID,Score,\ncafé,50%,\n="007","1,250.0",\n1.0,-,\n',
        f"```csv\n{CLEAN}Total,1250.5\n```\n",
        '{"ID":"café","score":0.5}\n\n{"sample":"007","score":"1250"}\n{"sample":1.0,"score":NaN}',
        '{"rows":[{"id":"café","score":0.5},\n{"id":"007","score":1250},{"id":1}]}',
        workbook(
            notes=[["Read me"]],
            data=[["Title"], [], [None, "Sample", "Score"]]
            + [[None, *row] for row in [*EXPECTED[:2], (1.0, None)]],
        ),
    ],
    ids=lambda _: "",
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    assert scores(read(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "t.csv is empty"),
        ("sample,scroe\na,1", 'no column "score". Is "scroe" meant?'),
        ("sample,score,Score\na,1,2", "two columns called"),
        ('sample,score\n"a\nb",1\nc,0,5', "line 4: there are 3 cells under 2 headers"),
        ('sample,score\n"a,1\nb,2', "line 2: a quote is not closed"),
        ("sample;score\na;1,234", 'line 2: score "1,234" could mean 1234 or 1.234'),
        ("sample,score\n,1", "line 2: sample is empty"),
        ('{"sample":1,"score":1}\n{"sample":', "line 2: this is not valid JSON"),
        ('{"sample":1,"score":' + "[" * 200 + "]" * 200 + "}", "nested over 100 deep"),
        (b"PK\x03\x04junk", "damaged workbook"),
        (workbook(a=[["sample", "score"], ["q", "=1+1"]]), "cell B2: the formula has no stored"),
        (workbook(a=[["sample", "score"]], b=[["id", "score"]]), 'Name one, as in "t.csv#a"'),
    ],
    ids=lambda value: "",
)
def test_what_is_wrong_or_ambiguous_is_named_with_its_place(content, words):
    with pytest.raises(InputError) as refusal:
        scores(read(content))
    assert words in str(refusal.value)


def test_a_sheet_can_be_named():
    Path("t.xlsx").write_bytes(workbook(a=[["id", "score"], [1, 0]], b=[["id", "score"], [2, 1]]))
    assert scores(read_table(Path("t.xlsx#B"), COLUMNS)) == [("2", 1)]


def test_a_sample_may_be_called_sum():
    assert len(read("sample,score\nmin,1\nmax,0\nlen,1\nsum,0")) == 4


def test_other_columns_and_nested_values_are_kept():
    (row,) = read('id,score,Tags,when\nq,"[1, 2]",easy,')
    assert (row.nested("score"), row.extra) == ([1, 2], {"Tags": "easy"})


@pytest.mark.parametrize(
    "text", ["2024-03-25T10:00:00Z", "25.03.24", "3/25/2024 1:00 PM", "March 25th, 2024", "45376"]
)
def test_dates_are_read_as_people_spell_them(text):
    assert dates.day(text) == datetime.date(2024, 3, 25)


@pytest.mark.parametrize("text", ["March 2024", "25 March", "2024", "Monday", "31/02/2024", "soon"])
def test_no_part_of_a_date_is_filled_in(text):
    with pytest.raises(ValueError, match="is not a date"):
        dates.day(text)


def test_a_date_that_starts_with_its_year_has_its_month_next():
    assert dates.day("2024-01-02", "day") == datetime.date(2024, 1, 2)


def test_a_date_that_could_be_two_is_settled_by_its_column_or_refused():
    first, _ = read("day\n01/02/2024\n13/02/2024", columns=[Column("day")])
    assert first.date("day") == datetime.date(2024, 2, 1)
    with pytest.raises(ValueError, match="day or its month first"):
        dates.day("01/02/2024")


def test_ids_that_lost_their_zeros_are_matched_only_where_that_is_clear():
    assert match_ids(["007", "01", "1", "Q"], ["7", "1", "q"]) == {"007": "7", "1": "1", "Q": "q"}


@given(st.text("=+-@'\",;\t\r\n a1", max_size=6))
def test_written_text_is_no_formula_and_reads_back_as_it_was(text):
    with open("t.csv", "w", newline="") as file:
        write_csv(file, ["sample", "score"], [(text, -1)])
    assert Path("t.csv").read_text().split("\n", 1)[1][1:].lstrip()[:1] not in "=+-@"
    (row,) = read_table(Path("t.csv"), COLUMNS)
    assert (row.value("sample"), row.number("score")) == (text, -1)
