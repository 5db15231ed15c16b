from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness import InputError
from tests.support import TITANIC, inputs_of, make_table, said, save


def titanic():
    return pd.read_csv(TITANIC / "train.csv", dtype=str)


def test_every_fault_is_reported_once_with_line_column_and_value_and_nothing_is_written(cli):
    table = titanic()
    cells = [
        (0, "Age", "old"),
        (1, "Age", "200"),
        (2, "Pclass", "1.7"),
        (3, "Sex", "robot"),
        (5, "PassengerId", "1"),
        (6, "Fare", "inf"),
        (7, "Survived", None),
    ]
    for row, name, value in cells:
        table.loc[row, name] = value
    save("bad.csv", table)
    error = cli("all --train bad.csv", 2).err
    assert "has 7 faults" in error
    for row, name, value in cells:
        assert error.count(f"line {row + 2}, column '{name}': {repr(value) if value else 'is blank'}") == 1
    assert not Path("reports").exists()


def test_another_letter_case_passes_and_extra_columns_are_a_note(cli):
    table = titanic()
    save("t.csv", table.assign(Sex=table.Sex.str.upper(), extra=1).rename(columns=str.lower).to_csv())
    out = cli("validate --train t.csv").out
    assert "891 rows" in out and "Ignored 2 extra columns" in out


def test_a_missing_column_is_a_fault_in_the_test_file_too(cli):
    save("t.csv", titanic().drop(columns=["Survived", "Fare"]))
    assert "column 'Fare': is missing" in cli("validate --test t.csv", 2).err


def test_another_table_is_told_to_name_its_target(cli):
    save("t.csv", make_table())
    assert "pass --target" in cli("validate --train t.csv", 2).err


def checked(arguments, **settings):
    checks = save("checks.py", f"import pandera.pandas as pa\nSCHEMA = pa.DataFrameSchema({arguments})")
    return inputs_of(make_table().assign(n=np.arange(150) * 2, flag=True), checks=checks, **settings)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ('{"n": pa.Column("uint16", pa.Check(lambda n: n & 1 == 0))}', None),
        ('{"n": pa.Column("uint8")}', "line 130, column 'n': '256' must be within the range of uint8"),
        ('{"a": pa.Column(checks=pa.Check.ge(-9)), "z": pa.Column(required=False)}', None),
        ('{"flag": pa.Column(bool, pa.Check(lambda flag: ~flag))}', "line 2, column 'flag'"),
        ('{"[ab]$": pa.Column(float, pa.Check.le(9), regex=True)}', None),
        ('{"[bn]$": pa.Column(float, pa.Check.le(297), regex=True)}', "line 151, column 'n'"),
        ("checks=pa.Check(lambda t: t.n > t.a - 9)", None),
        ('checks=pa.Check(lambda t: t.n < 298, error="small")', "1 fault.*\n.*line 151: fails .* small"),
        ("checks=pa.Check(lambda t: len(t) > 999)", "the table: fails"),
        ('unique=["colour", "n"]', None),
        ('unique=["colour", "y"]', "repeats another row"),
        ('{"a": pa.Column(float)}, strict=True', "column 'b': is not in the schema"),
        ('{"b": pa.Column(float), "a": pa.Column(float)}, ordered=True', "in the order b, a"),
    ],
)
def test_a_schema_means_what_it_means_to_pandera(arguments, fault):
    if fault is None:
        assert list(checked(arguments).data.features) == ["a", "b", "colour", "n"]
    else:
        with pytest.raises(InputError, match=fault):
            checked(arguments)


def test_new_rows_get_the_table_wide_checks_that_apply_to_a_row():
    arguments = (
        "checks=[pa.Check(lambda t: len(t) > 99), pa.Check(lambda t: t.y != ''), pa.Check(lambda t: t.a < 9)]"
    )
    row = make_table(1).drop(columns="y").assign(n=1)
    assert len(checked(arguments, test=row).test.features) == 1
    with pytest.raises(InputError, match="line 2: fails"):
        checked(arguments, test=row.assign(a=10))


def test_digits_that_are_declared_as_text_are_categories_and_a_default_is_named():
    inputs = checked('{"n": pa.Column(str), "a": pa.Column(float, default=0.0)}')
    assert inputs.data.parser.roles["n"] == "high_cardinality" and "change no cell" in said(inputs)
