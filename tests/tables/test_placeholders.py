"""Cells and rows that are no measurement."""

import datetime
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from harness.base.settings import Dialect
from harness.tables.files.cells import Expected
from harness.tables.files.formats import read_table
from harness.tables.files.frames import read_frame
from harness.tables.typed.columns import infer_column
from tests.support import FIXTURES, inputs_of, make_table, said, save

RANDOM = np.random.default_rng(0)
SHOPS = pd.DataFrame(
    {"shop": list("pqrstu") * 10, "a": RANDOM.integers(9, 99, 60), "y": RANDOM.integers(99, 999, 60)}
)
SUM, MEAN, MAX = (",".join(f"{x:.2f}" for x in SHOPS[["a", "y"]].agg(how)) for how in ("sum", "mean", "max"))


def rows_of(path, **expected):
    return read_table(path, Dialect(), Expected(["y"], **expected)).frame


@pytest.mark.parametrize(
    "foot",
    [
        f"Total,{SUM}\n,,\nSource: till report,,",
        f"Total,{SUM}\nAverage,{MEAN}\nMax,{MAX}",
        f"Summe,{SUM}\nMittelwert,{MEAN}",
        f"Total of all shops,{SUM}",
        f"Max,{MAX}",
        f",{SUM}",
        f",,{SHOPS.y.sum()}",
        f"Total,-,{SHOPS.y.sum()}",
    ],
)
def test_totals_at_the_foot_are_left_out_with_their_notes(foot):
    inputs = inputs_of(save("t.csv", f"{SHOPS.to_csv(index=False)}{foot}\n"))
    assert inputs.data.y.tolist() == SHOPS.y.tolist() and re.search("62.* left out", said(inputs))


@pytest.mark.parametrize("last", ["Max,50,500", "Total Energies,50,500", ",50,500", "p,9999,99999"])
def test_a_last_row_that_adds_nothing_up_is_kept(last):
    assert len(rows_of(save("t.csv", f"{SHOPS.to_csv(index=False)}{last}\n"))) == 61


def test_totals_among_the_rows_are_named():
    assert "'shop' is 'Subtotal' in 10 rows" in said(inputs_of(SHOPS.replace("r", "Subtotal")))


@pytest.mark.parametrize(
    "cell", ["#NV", "#WERT!", "#¡VALOR!", "#NOM?", "#Н/Д", "#ДЕЛ/0!", "#SPILL!", "#####"]
)
def test_an_error_cell_in_any_language_is_a_gap(cell):
    table = make_table().astype(str).replace("red", "#RED")
    table.loc[::3, "a"], table.loc[1::15, ["colour", "y"]] = cell, cell
    table.loc[2, "colour"] = cell
    data = inputs_of(table).data
    assert data.target.goal.objective.labels == ("no", "yes") and len(data.y) == 140
    assert data.features.a.isna().sum() == 50 and data.parser.levels["colour"] == {"#RED", "green", "blue"}


def dates_of(trained, new=None):
    """Return the last table's dates as text, and the warnings about it."""
    cells, warnings = read_frame(pd.DataFrame({"d": trained}), Dialect(), Expected()), []
    column, values = infer_column(cells, "d", None, []).fit(cells, None, warnings)
    if new is not None:
        cells, warnings = read_frame(pd.DataFrame({"d": new}), Dialect(), Expected(new_rows=True)), []
        values = column.read(cells, None, warnings)
    return [str(each).removesuffix(" 00:00:00") for each in values], " ".join(warnings)


@pytest.mark.parametrize(
    ("trained", "new", "right", "words"),
    [
        (["2020-01-13", "9999-12-31", "0001-01-01"], None, ["2020-01-13", "NaT", "NaT"], "2 cells"),
        (["13/01/2020"], ["31/12/9999"], ["NaT"], "stands for none"),
        (
            ["14-03-58", "14-03-75", "14-03-99"],
            None,
            ["1958-03-14", "1975-03-14", "1999-03-14"],
            "1958 to 1999",
        ),
        (
            ["14-Mar-45", "14-Mar-70", "14-Mar-02"],
            None,
            ["1945-03-14", "1970-03-14", "2002-03-14"],
            "two digits",
        ),
        (["14/03/98", "14/03/24"], None, ["1998-03-14", "2024-03-14"], ""),
        (["14/03/27", "14/03/45"], None, ["2027-03-14", "2045-03-14"], ""),
        (["14-03-58", "14-03-75", "14-03-99"], ["14-03-60"], ["1960-03-14"], ""),
        (["1950-03-14", "1990-03-14"], ["14-Mar-40 10:30"], ["1940-03-14 10:30:00"], ""),
        (
            ["2024-01-01 09:00+09:00"],
            ["2024-01-02 09:00", "2024-01-02T09:00Z"],
            ["2024-01-02", "2024-01-02 09:00:00"],
            "read as +09:00",
        ),
        (["2024-01-01 09:00"], ["2024-01-02T10:00:00+09:00"], ["2024-01-02 10:00:00"], "had none"),
        (["2024-01-01 09:00+09:00", "2024-01-02 09:00"], None, ["2024-01-01", "2024-01-02"], "no time zone"),
        (["2024-01-01"], [1704153600000, None, -315619200000], ["2024-01-02", "NaT", "1960-01-01"], ""),
    ],
)
def test_a_date_is_completed_from_its_column(trained, new, right, words):
    dates, warnings = dates_of(trained, new)
    assert dates == right and words in warnings and bool(words) == bool(warnings)


@pytest.mark.parametrize(
    ("column", "code"),
    [
        ("a", -200),
        ("a", 9999),
        ("level", -999),
        ("level", 99),
        ("size", -200),
        ("y", -999),
        ("day", "1900-01-01"),
    ],
)
@pytest.mark.slow(one_in=5)
def test_a_code_for_no_value_is_a_gap_in_training_and_in_new_rows(column, code):
    days = pd.date_range("2020-01-01", periods=150).strftime("%Y-%m-%d")
    table = make_table(task="regression").assign(
        level=np.arange(150) % 5, size=np.arange(150) * 9 + 600, day=days
    )
    assert not inputs_of(table).decisions
    table.loc[::20, column] = code
    decided, stated = (inputs_of(table, test=table[:21], **more) for more in ({}, {"missing": [str(code)]}))
    assert [(each.column, each.undo) for each in decided.decisions] == [(column, f"--keep {column}")]
    assert not stated.decisions and decided.identity == stated.identity
    assert decided.test.features.equals(stated.test.features)
    assert decided.labels.y.tolist() == stated.labels.y.tolist()
    kept = inputs_of(table, keep=[column])
    assert len(kept.data.y) == 150 and kept.data.features.notna().all(axis=None)


def test_a_code_is_no_class():
    table = make_table().replace({"yes": 1, "no": 0})
    table.loc[::20, "y"] = -999
    inputs = inputs_of(table, test=table[:21])
    assert inputs.rows.objective.labels == ("0", "1") and len(inputs.labels.y) == 19


def test_a_unit_in_an_old_workbooks_format_makes_no_date():
    rows = rows_of(FIXTURES / "units.xls")
    assert rows.weight.tolist() == ["70.5", "45000", "0.5"] and rows.day.iloc[0] == "2023-03-15 00:00:00"


def workbook(number_format, values):
    book = openpyxl.Workbook()
    for row in [["x", "y"], *([value, 1] for value in values)]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = number_format
    book.save("t.xlsx")
    return Path("t.xlsx")


def test_a_sheets_long_times_and_numbers_with_units_are_no_dates():
    times = rows_of(workbook("h:mm", [0.5, 1, 1.25, 61])).x
    assert pd.to_timedelta(times).tolist() == [datetime.timedelta(days) for days in (0.5, 1, 1.25, 61)]
    assert rows_of(workbook("0.0 kg", [0.5, 60, 45000, -1.5])).x.tolist() == ["0.5", "60", "45000", "-1.5"]
    assert rows_of(workbook("yyyy-mm-dd hh:mm:ss.000", [45000])).x.tolist() == ["2023-03-15 00:00:00"]


def test_a_workbook_may_name_its_parts_in_another_case_and_leave_out_its_cells_places():
    with (
        zipfile.ZipFile(workbook("General", [1, "#DIV/0!", 3])) as source,
        zipfile.ZipFile("odd.xlsx", "w") as odd,
    ):
        for name in source.namelist():
            odd.writestr(
                name.replace("worksheets/s", "Worksheets\\S"),
                re.sub(rb'<c r="\w+"', b"<c", source.read(name)),
            )
    cells = read_table(Path("odd.xlsx"), Dialect(), Expected(["y"]))
    assert cells.frame.x.dropna().tolist() == ["1", "3"] and "1 error cell" in cells.warnings[0]
