import numpy as np
import pandas as pd

from tests.support import inputs_of, make_table, said, save


def test_an_ordinary_table_gets_no_warning():
    assert inputs_of(make_table(300), test=make_table(50, seed=1)).warnings == []


def test_test_rows_that_are_training_rows_are_counted_unless_chance_explains_them():
    table = make_table()
    inputs = inputs_of(pd.concat([table, table[:6]]), test=pd.concat([table[20:30], make_table(20, seed=1)]))
    assert len(inputs.warnings) == 1 and "10 test rows of 30" in said(inputs)
    coarse = inputs_of(table.round(), test=make_table(50, seed=1).round())
    assert not coarse.warnings and not coarse.decisions


def test_unseen_categories_are_counted_by_column_and_an_empty_column_is_ignored():
    test = make_table(20, seed=1).assign(late=1.5)
    test.loc[:1, "colour"] = "mauve"
    words = said(inputs_of(make_table().assign(late=None), test=test))
    assert "'colour' (2 rows, such as 'mauve')" in words and "'late' (empty in the training table)" in words


def test_only_whole_rows_count_as_repeats():
    table = make_table().round().assign(z=lambda rows: rows.index % 3).drop(columns="id")
    table[["a", "b"]] = table[["a", "b"]].astype(int)
    assert f"{table.duplicated().sum()} rows equal an earlier row" in said(inputs_of(table, drop=["z"]))
    assert "earlier row" not in said(inputs_of(table.assign(z=table.index), drop=["z"]))


def test_test_rows_that_differ_in_a_derived_column_are_no_training_rows():
    table = make_table().assign(id=range(150), a=1 + np.arange(150) % 2)[["id", "a", "y"]]
    features = save("f.py", "def derive(table): return table.assign(km=table.id * 7.5)")
    found = said(inputs_of(table, id="id", features=features, test=table.assign(id=table.id + 150)))
    assert "also in the training" not in found
