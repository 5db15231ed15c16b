import csv
import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from harness import InputError
from harness.tables.files import delimited, layout, limits
from tests.support import inputs_of, make_table, said, save

CLEAN = make_table(40).to_csv(index=False)
HEAD, BODY = CLEAN.split("\n", 1)
SAME = {
    "title": "Survey, 2024\n\n" + CLEAN,
    "export details": "Exported:,today\nTarget:,y\n\n" + CLEAN,
    "padded title": "Survey,,,,\n,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": f"{HEAD}\n\n  \n{BODY},,,,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows only": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "old mac": CLEAN.replace("\n", "\r"),
    "saved index": make_table(40).to_csv(),
    "row with only its name": make_table(40).to_csv() + "40,NA,NA,NA,NA,NA\n",
    "total without a label": CLEAN + f",{make_table(40).a.sum():.6f},{make_table(40).b.sum():.6f},,\n",
    "a column twice": make_table(40)[["id", "a", "b", "colour", "a", "y"]].to_csv(index=False),
    "total": CLEAN + "Total,1.5,2.5,,\n",
    "repeated header": CLEAN.replace("\n0_0020", f"\n{HEAD}\n0_0020"),
}


@pytest.fixture(params=["whole", "in blocks"])
def blocks(request, monkeypatch):
    """With tiny blocks, a small file crosses every border that a large one does."""
    if request.param == "in blocks":
        monkeypatch.setattr(layout, "BATCH_CELLS", 50)
        monkeypatch.setattr(delimited, "_BLOCK", 250)
        for module in (delimited, layout):
            monkeypatch.setattr(module, "HEAD_RECORDS", 8)


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, blocks):
    found, clean = inputs_of(SAME[form]).data, inputs_of(CLEAN).data
    pd.testing.assert_frame_equal(found.features, clean.features)
    assert found.y.tolist() == clean.y.tolist()


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow(one_in=5)
def test_random_tables_in_random_dialects_read_back_equal(seed, blocks):
    random = np.random.default_rng(seed)
    rows, separator = int(random.integers(25, 60)), str(random.choice(list(",;\t|")))
    words = ["café crème", 'a "b"', "x,y", "p;q", "two\nlines", "NA", "None", "o'clock", "m|n"]
    table = pd.DataFrame(
        {
            "amount": np.where(random.random(rows) < 0.2, np.nan, (random.normal(size=rows) * 3e3).round(2)),
            "kind": random.choice(words, rows),
            "when": pd.Timestamp("2021-01-25") + pd.to_timedelta(np.arange(rows) * 9, "D"),
            "y": np.arange(rows) % 2,
        }
    )
    marks = str.maketrans(",.", ".,") if random.random() < 0.5 else {}
    number, date = (
        random.choice(["{:.2f}", "{:,.2f}", "${:,.2f}"]),
        random.choice(["%F", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"]),
    )
    text = io.StringIO("A title\n\n" * int(random.integers(2)))
    text.seek(0, 2)
    quoting = int(random.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    writer = csv.writer(
        text, delimiter=separator, quoting=quoting, lineterminator=str(random.choice(["\n", "\r\n"]))
    )
    writer.writerow(table.columns)
    for row in table.itertuples():
        amount = "" if np.isnan(row.amount) else number.format(row.amount).translate(marks)
        writer.writerow([amount, row.kind, row.when.strftime(date), row.y])
    content = text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path = save("t.csv.gz", gzip.compress(content)) if seed % 4 == 0 else save("t.csv", content)
    found = inputs_of(path).data.raw.reset_index(drop=True)
    pd.testing.assert_frame_equal(found, table.drop(columns="y"), check_dtype=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEAD + "\n", "header but no rows"),
        (CLEAN.replace("0_0003,", "0_0003,9,"), "line 5: 6 fields"),
        (CLEAN.replace("0_0003,", ""), "line 5: 4 fields"),
        (CLEAN.replace("0_0036,", ""), "line 38: 4 fields"),
        (CLEAN[:-1] + '\n9,9,9,red,"no\n', "line 42: a quote is opened"),
        (HEAD + "\n" + BODY.replace("\n", ",7\n"), "line 2: 6 fields"),
        (CLEAN.replace("0_0003,", '"0_0003,'), "line 5: a quote is opened and never closed"),
        (CLEAN.replace("id,a,b", "id,a,a"), "2 columns have the header 'a', and differ on line 2"),
        (f"{HEAD}\n,cm,kg,,\n{BODY}", "line 2, column 'a'.*row of units"),
        (CLEAN.replace("yes", "no"), "one class only"),
        (CLEAN.replace(",y\n", ",yy\n"), "no column 'y'.*Did you mean 'yy'"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_with_their_cause(content, message, blocks):
    with pytest.raises(InputError, match=message):
        inputs_of(content)


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz", "t.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(name):
    with pytest.raises(InputError, match=name):
        inputs_of(save(name, CLEAN))


def test_parquet_and_workbooks_read_as_csv_does_and_the_sheet_is_named():
    table = make_table(40)
    table.to_parquet("t.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title, rows in (("Data", table), ("Old", table[:20])):
        sheet = book.create_sheet(title)
        for row in [["A title"], [], list(rows.columns), *rows.to_numpy().tolist()]:
            sheet.append(row)
    book.save("t.xlsx")
    for name in ("t.parquet", "t.xlsx"):
        found = inputs_of(Path(name))
        pd.testing.assert_frame_equal(found.data.features, inputs_of(CLEAN).data.features)
    assert "'Data' was read" in said(found) and "--sheet" in said(found)
    assert len(inputs_of(Path("t.xlsx"), sheet="old").rows.y) == 20


@pytest.mark.parametrize(
    ("limit", "value", "what"),
    [
        ("BYTES", 900, "bytes when unpacked"),
        ("ROWS", 30, "rows"),
        ("COLUMNS", 4, "columns"),
        ("CELLS", 99, "cells"),
        ("CLASSES", 1, "classes"),
        ("LINE_CHARACTERS", 5, "characters"),
    ],
)
def test_input_past_a_limit_is_refused(monkeypatch, limit, value, what):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"past the limit of {value} {what}"):
        inputs_of(save("t.csv.gz", gzip.compress(CLEAN.encode())))


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("closing", ['"Nice" she said', 'six foot 2"'])
def test_a_stray_quote_swallows_no_rows(separator, closing, blocks):
    texts = ["plain words"] * 40
    texts[20], texts[23] = '"Best one', closing
    lines = ["n,text,y", *(f"{n},{text},{n % 2}" for n, text in enumerate(texts))]
    with pytest.raises(InputError, match="line 22: a stray quote joins the rows up to line 25"):
        inputs_of("\n".join(lines).replace(",", separator))


def test_prose_with_a_comma_on_each_line_is_one_cell():
    assert len(inputs_of("text,y\n" + '"Dear all,\nthanks",0\n"Yes, and\nno" ,1\n' * 10).rows.y) == 20


def test_the_separator_is_the_one_that_shows_the_target_and_a_list_of_tags_is_text():
    inputs = inputs_of("tags,y\n" + "".join(f"{n};{n % 7};3;4;5;6,{n % 2}\n" for n in range(40)))
    assert inputs.data.parser.roles == {"tags": "text"}
