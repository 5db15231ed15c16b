from pathlib import Path

import pandas as pd

from tests.support import TITANIC, make_table, save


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
