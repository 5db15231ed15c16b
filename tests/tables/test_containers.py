"""Workbooks, archives, and formats that are not read."""

import os
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from harness import InputError
from harness.tables.files import formats
from tests.support import inputs_of, make_table, said, save

TABLE = make_table(40)


def workbook(change):
    book = openpyxl.Workbook()
    for row in [list(TABLE), *TABLE.to_numpy().tolist()]:
        book.active.append(row)
    change(book)
    book.save("t.xlsx")
    return Path("t.xlsx")


def test_a_hidden_sheet_is_read_only_by_name():
    def hide(book):
        book.copy_worksheet(book.active).delete_rows(2, 10)
        book.active.sheet_state, book.active = "hidden", 1

    assert len(inputs_of(workbook(hide)).rows.y) == 30
    assert len(inputs_of(workbook(hide), sheet="sheet").rows.y) == 40


def test_merged_cells_give_their_value_to_each_row():
    inputs = inputs_of(workbook(lambda book: book.active.merge_cells("D2:D11")))
    assert inputs.data.features.colour[:10].tolist() == [TABLE.colour[0]] * 10 and "merged" in said(inputs)


def test_errors_and_formulas_with_no_stored_value_are_named():
    def spoil(book):
        book.active["B3"], book.active["C5"], book.active["C6"] = "#DIV/0!", "=B5*2", "=B6*2"

    warnings = " ".join(inputs_of(workbook(spoil)).warnings)
    assert "1 error cell read as missing (first: B3)" in warnings
    assert "2 formulas read as missing (first: C5)" in warnings


def test_a_strict_workbook_with_a_stored_formula_is_read():
    workbook(lambda book: book.active.__setitem__("B2", "=1+1"))
    with zipfile.ZipFile("t.xlsx") as usual, zipfile.ZipFile("strict.xlsx", "w") as strict:
        for name in usual.namelist():
            text = re.sub(r"<v ?/>|<v></v>", "<v>2</v>", usual.read(name).decode())
            old = r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006"
            strict.writestr(name, re.sub(old, r"purl.oclc.org/ooxml/\1", text))
    inputs = inputs_of(Path("strict.xlsx"))
    assert inputs.data.features.a[:2].tolist() == [2, TABLE.a[1]] and "formula" not in said(inputs)


def test_a_far_off_cell_is_refused_before_the_sheet_is_loaded():
    with pytest.raises(InputError, match="past the limit of 50,000,000 cells"):
        inputs_of(workbook(lambda book: book.active.__setitem__("CZ900000", "x")))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_zip_of_one_table_is_read_and_one_of_two_is_refused(name):
    getattr(TABLE, f"to_{name[2:].replace('xlsx', 'excel')}")(name, index=False)
    with zipfile.ZipFile("t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(name, f"data/{name}")
        for other in ("README.txt", f"__MACOSX/._{name}"):
            archive.writestr(other, "words")
    pd.testing.assert_frame_equal(inputs_of(Path("t.zip")).data.features, inputs_of(TABLE).data.features)
    with zipfile.ZipFile("t.zip", "a") as archive:
        archive.writestr("test.csv", "a")
    with pytest.raises(InputError, match=r"test\.csv, not one table"):
        inputs_of(Path("t.zip"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.arff", "", "ARFF files are not read"),
        ("t.txt", "% A comment\n@RELATION r\n@data\n1,2", "is an ARFF file"),
        ("t.csv", TABLE.to_json(orient="records"), "is JSON"),
        ("t.txt", TABLE.to_string(index=False), "parted by spaces"),
        ("t.csv", "a,y\n" + "x" * 140_000 + ",1\n", "past the limit of 131,072 characters in a cell"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_not_read_is_named(name, content, message):
    with pytest.raises(InputError, match=message):
        inputs_of(save(name, content))


def test_a_pipe_is_refused_without_waiting_for_it():
    os.mkfifo("t.csv")
    with pytest.raises(InputError, match="is a pipe"):
        inputs_of(Path("t.csv"))


@pytest.mark.parametrize("error", [pa.ArrowCapacityError("overflow"), OSError("Exceeded size limit")])
def test_a_limit_of_arrows_own_is_not_called_damage(monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(formats, "parquet_batches", fail)
    with pytest.raises(InputError, match="too large"):
        inputs_of(save("t.parquet", ""))
