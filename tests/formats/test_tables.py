import csv
import io
import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.formats.tables import Table, open_table
from wakeline.formats.times import time_zone
from wakeline.pipeline.errors import InputError


def table_of(text, *expected):
    return Table(io.StringIO(text, newline=None), "t.csv", *expected)


@pytest.mark.parametrize("expected", [(), ("id", "shaft_hz")])
@pytest.mark.parametrize(
    "text",
    [
        "id,shaft_hz,n\na,1.5,1200\nb,-2.25,3",
        "\ufeffID;Shaft (Hz);N\r\na;1,5;1200\r\n\r\nb;-2,25;3\r\n;;\r\n",
        "Report, by night;;\n;;\nid;shaft_hz;n;\na;1,5;1.200,0;\nb;\N{MINUS SIGN}2,25;3;\n",
        "# Exported: today\nid\tshaft_hz\tn\na\t1.5\t1,200.0\nb\t-2.25\t3\n",
        'sep=,\n"n", "shaft hz ", "id" \n1200, "1,5", a\n3, "-2,25", b\n',
        "id|shaft_hz|n\ra|15e-1|1\N{NO-BREAK SPACE}200\rb|-2.25|3\r",
        ",id,shaft_hz,n\n0,a,1.5,1200\n1,b,-2.25,3\n",
        "Details,Values,\nid,shaft_hz,n\na,1.5,1200\nb,-2.25,3\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, expected):
    path = tmp_path / "t.csv"
    path.write_bytes(text.encode())
    with open_table(path, *expected) as table:
        rows = list(table)
        assert [table.text(row, table.column("id")) for row in rows] == ["a", "b"]
        assert table.numbers(rows, [table.column("shaft_hz"), table.column("n")]).tolist() == [[1.5, 1200], [-2.25, 3]]


@given(
    st.lists(st.tuples(*3 * [st.floats(allow_nan=False, allow_infinity=False)]), min_size=1, max_size=5),
    st.sampled_from([",.", ";,", ";.", "\t."]),
)
def test_any_numbers_come_back_exactly(rows, marks):
    file = io.StringIO()
    cells = [[repr(value).replace(".", marks[1]) for value in row] for row in rows]
    csv.writer(file, delimiter=marks[0]).writerows([["a", "b", "c"], *cells])
    table = table_of(file.getvalue())
    assert np.array_equal(table.numbers(table, range(3)), rows)


def test_numbers_may_name_the_columns():
    table = table_of("id;0,0;0,1\nx;1,5;2,5\n")
    assert table.numbers([table.header], [1, 2]).tolist() == [[0, 0.1]]


def test_a_wide_header_with_a_blank_is_no_title():
    table = table_of("Title\na,b,c,d,,f,g,h,i,j\n" + "0,1,2,3,4,5,6,7,8,9\n" * 3)
    assert (table.names[:2], len(list(table))) == (["a", "b"], 3)


def test_a_lone_column_keeps_its_decimal_commas():
    table = table_of("speed\n1,5\n2,5\n", "speed")
    assert table.numbers(table, [0]).tolist() == [[1.5], [2.5]]


def test_names_that_differ_only_in_case_stay_apart():
    table = table_of("Axis,axis\n1,2\n")
    assert (table.column("Axis"), table.column("axis"), table.find("other")) == (0, 1, None)
    with pytest.raises(InputError, match="2 columns are called 'AXIS'"):
        table.column("AXIS")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "t.csv: the table is empty"),
        ("x,b\n1,2\n", "line 1: no column 'a' among x, b"),
        ("Title\n\na,b\n1,2\n\n3,deep\n", "line 6, column b: 'deep' is not a number"),
        ("a,b\n1,\n", "line 2, column b: a number is needed, and the cell is empty"),
        ("a,b\n1,inf\n", "not a finite number"),
        ("a,b\n1,1_0\n", "not a number"),
        ("a;b\n1,5;1.234\n", "'1.234' can be a fraction or thousands"),
        ('a,b\n1.5,"1,234"\n', "'1,234' can be a fraction or thousands"),
        ("a,b\n1,2\n1,5,2,5\n1,2\n", "line 3: 4 cells under 2 column names"),
        ('a,b\n1,2\n1,"2\n3,4\n', "line 3: .* quotes"),
    ],
)
def test_an_error_names_the_place_and_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        table = table_of(text, "a")
        table.numbers(table, [0, 1])


def test_another_encoding_is_refused_by_name(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b\n1,2\n", encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"), open_table(path):
        pass


def test_missing_numbers_are_nan_where_allowed():
    table = table_of("a,b,c\nn/a,1\n")
    (row,) = table
    assert math.isnan(table.number(row, 0, missing=True)) and math.isnan(table.number(row, 2, missing=True))


def test_rows_stream_and_bad_ones_can_be_skipped():
    file = io.StringIO("a,b\n" + "1,2\n" * 5000 + "1,2,3\n4,5\n")
    skipped = []
    rows = Table(file, "t.csv").rows(skipped.append)
    next(rows)
    assert file.tell() < 1000
    assert list(rows)[-1] == (5003, ["4", "5"])
    assert "line 5002" in str(*skipped)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a,1,2\nb,3,4\nTotal,4,6\n", "a b"),
        ("a,1,2\nSubtotal:,1,2\nb,3,4\nb Total,3,\n\nGRAND TOTAL,4,6\nAverage,2,#DIV/0!\nMax,3,4\n", "a b"),
        ("a,1,2\n,Sum,2\n", "a"),
        ("mean,1,2\n", "mean"),
        ("good,1,2\naverage,1,2\npoor,1,2\naverage,3,4\n", "good average poor average"),
        ("good,1,2\naverage,1,2\naverage,3,4\n", "good average average"),
        ("Skua,1,tug\nTotal,2,tanker\n", "Skua Total"),
    ],
)
def test_rows_that_sum_up_the_others_are_no_data(text, kept):
    assert [row.cells[0] for row in table_of("id,x,y\n" + text)] == kept.split()


@pytest.mark.parametrize("noon", [45811.5, 739771.5])
def test_day_numbers_of_spreadsheets_and_matlab_are_dates_in_the_given_zone(noon):
    table = table_of("time,x\n" + "".join(f"{noon + second / 86400},1\n" for second in range(3)))
    ten_utc = datetime(2025, 6, 3, 10, tzinfo=UTC).timestamp()
    assert [table.seconds(row, 0, time_zone("Europe/Oslo")) - ten_utc for row in table] == [0, 1, 2]


def test_times_that_can_be_days_or_seconds_need_a_name_that_says_which():
    table = table_of("time,Time (s),timestamp\n45811.5,45811.5,0\n45811.6,45811.6,45811.6\n")
    _, row = table
    assert table.seconds(row, 1) == table.seconds(row, 2) == 45811.6
    with pytest.raises(InputError, match=r"line 3, column time: 45811.5 can be seconds or a spreadsheet's day number"):
        table.seconds(row, 0)
