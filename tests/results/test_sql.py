"""A readable model as SQL, in SQLite and DuckDB. `make test-postgres` runs the same cases in PostgreSQL."""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import harness
from harness.base.sql_text import case
from harness.recipes.steps import DateParts
from harness.results.export.sql_dates import date_fields, date_parts
from tests.sql_cases import CASES, assert_same, exported_case
from tests.support import make_table, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def in_both(sql, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("rows", database, index=False)
        yield pd.read_sql(sql, database)
    with duckdb.connect() as database:
        database.register("rows", rows)
        yield database.execute(sql).df()


@pytest.mark.parametrize("name", CASES)
def test_the_query_gives_what_predict_does(cli, name):
    sql, rows, expected = exported_case(name)
    for found in in_both(sql, rows):
        assert_same(found, expected)
    assert expected.iloc[:, 1].nunique() > 1
    assert ("ratio: a number, with true as 1 and false as 0. The features file makes it" in sql) == (
        name == "costs"
    )


def test_a_dates_parts_are_those_of_the_recipe():
    moments = pd.to_datetime(np.random.default_rng(0).integers(-3e15, 5e15, 300), unit="us")
    rows = pd.DataFrame({"t": [*moments, *moments.floor("D"), pd.Timestamp("2000-02-29 01:02:03.5"), None]})
    parts = date_parts(date_fields(case([], "CAST(t AS VARCHAR)")))
    expected = DateParts().fit_transform(rows.astype("datetime64[us]")).to_numpy()
    for found in in_both(f"SELECT {', '.join(parts.values())} FROM rows", rows):
        assert found.to_numpy(float) == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_a_missing_column_is_an_error_and_a_blank_number_is_a_gap(inline):
    run = harness.compare(make_table(), "y", models="logistic_regression", readable=True, trials=1, folds=2)
    sql, rows = run.export("m.sql").read_text(), make_table(3).assign(a=["", " 1.5", "NA"])
    for found in in_both(sql, rows):
        assert found.y_yes.tolist() == pytest.approx(run.predict_proba(rows)[:, 1].tolist())
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        next(in_both(sql, rows.drop(columns="a")))


def test_what_cannot_be_exported_is_refused_with_the_way_to_it(cli):
    save("t.csv", make_table(300, "regression").assign(y=lambda rows: rows.a.abs()))
    cli("all --train t.csv --target y --models knn,ridge --trials 1 --folds 2 --out run")
    said = cli("export --format sql --to m.sql --out run", 2).err
    assert re.search(r"--readable costs 0\.\d+ RMSE", said)
    save("mine.sql", "SELECT 1")
    for flags, words in {
        "--to m.onnx": ".onnx file",
        "--to m --format onnx": "no --format 'onnx'",
        "--to m.sql --format mlflow": ".sql file",
        "--to m.sql --interval 0.9": "no prediction intervals",
        "--to mine.sql": "not an earlier export",
    }.items():
        assert words in cli(f"export {flags} --out run", 2).err
    assert not list(Path().glob("m.*")) and not Path("m").exists()
    cli([*shlex.split(said.partition("run: harness ")[2]), "--models", "additive"])
    for _ in range(2):
        assert "Exported additive" in cli("export --to m.sql --out run_readable").out


def fitted_on(cells, name="k", rows=300):
    random = np.random.default_rng(0)
    places = random.integers(0, len(cells), rows)
    table = pd.DataFrame({name: np.array(cells)[places], "x": random.normal(size=rows)})
    table["y"] = table.x + 3 * places / len(cells) + random.normal(size=rows)
    save("t.csv", table)
    return table, harness.compare(
        "t.csv", "y", models="ridge", readable=True, trials=1, folds=2, shuffle=True
    )


@pytest.mark.parametrize(
    ("cells", "used"),
    [
        (["T", "F"], 2),
        (["yes", "no", "maybe"], 2),
        (["1.10", "2.50", "3.00", "x1", "x2", "x3"], 3),
        ([f"2023-{month:02}" for month in range(1, 13)], 12),
        ([f"2023-01-{day:02}T09:10:00Z" for day in range(1, 29)], 28),
        ([*map(str, range(40)), "refused", "see 2b"], 42),
    ],
)
def test_a_file_gives_the_same_whatever_types_a_database_finds_in_it(inline, cells, used):
    table, run = fitted_on(cells)
    rows = save("new.csv", table[table.k.isin(cells[:used])])
    sql, expected = run.export("m.sql").read_text("utf-8"), run.predict(rows).tolist()
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'; CREATE TABLE rows AS FROM 'new.csv'")
        loaded = database.execute(sql).df()
    for found in (loaded, *in_both(sql, pd.read_csv(rows, dtype={"k": str}))):
        assert found.y.tolist() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("cells", "plain", "others"),
    [
        ([f"${n},000" for n in range(1, 40)], "12000", ["$12,000", "12,000", "12%"]),
        (
            [f"{day}/01/2023" for day in range(1, 29)],
            "2023-01-14",
            ["14/01/2023", "44940", "2023-14-01", "2023-01-14 1:05 PM", "2023-01-14 10:00:00-05:00"],
        ),
    ],
)
def test_a_cell_that_the_query_cannot_read_gives_no_prediction(inline, capsys, cells, plain, others):
    run = fitted_on(cells)[1]
    sql, rows = run.export("m.sql").read_text("utf-8"), pd.DataFrame({"k": [plain, *others], "x": 0.5})
    assert "Store 'k' as a" in capsys.readouterr().err
    for found in in_both(sql, rows):
        assert found.y[0] == pytest.approx(run.predict(rows[:1])[0]) and found.y[1:].isna().all()


def test_names_that_differ_only_in_case_are_refused(inline):
    with pytest.raises(harness.InputError, match="differ only in letter case"):
        fitted_on(["a", "b"], "X")[1].export("m.sql")
