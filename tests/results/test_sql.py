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
from harness.results.export.sql_inputs import date_fields, date_parts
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
