import numpy as np
import pandas as pd
import pytest

from tests.support import inputs_of, make_table, said, save


def test_an_ordinary_table_gets_no_warning():
    assert inputs_of(make_table(300), test=make_table(50, seed=1)).warnings == []


@pytest.mark.parametrize(
    ("task", "leak", "words"),
    [
        ("binary", lambda t: t.y.map({"yes": "alive", "no": "dead"}), "alone gives the target away"),
        ("binary", lambda t: (t.y == "yes") + t.b / 10, "alone gives the target away"),
        (
            "binary",
            lambda t: t.b.where((t.y == "yes") ^ (t.index < 4)),
            "gives the target away by where it is missing",
        ),
        ("multiclass", lambda t: t.y.str[0], "alone gives the target away"),
        ("regression", lambda t: np.exp(t.y / 3), "alone gives the target away"),
    ],
)
def test_a_column_that_gives_the_target_away_is_flagged_and_kept(task, leak, words):
    inputs = inputs_of(make_table(300, task).assign(later=leak))
    assert f"'later' {words}" in said(inputs) and "later" in inputs.data.features


def test_date_serial_numbers_are_pointed_out():
    assert "date serial numbers" in said(
        inputs_of(make_table().assign(order_date=45_000 + np.arange(150) * 3))
    )


def test_duplicate_and_shared_rows_are_counted():
    table = make_table()
    inputs = inputs_of(pd.concat([table, table[:7]]), test=pd.concat([table[:3], make_table(20, seed=1)]))
    assert "7 duplicate rows" in said(inputs) and "3 test rows of 23" in said(inputs)


def test_unseen_categories_are_counted_by_column_and_an_empty_column_is_ignored():
    test = make_table(20, seed=1).assign(late=1.5)
    test.loc[:1, "colour"] = "mauve"
    words = said(inputs_of(make_table().assign(late=None), test=test))
    assert "'colour' (2 rows, such as 'mauve')" in words and "'late' (empty in the training table)" in words


def test_rows_that_differ_in_a_derived_column_are_no_duplicates():
    table = make_table().assign(id=range(150), a=1 + np.arange(150) % 2)[["id", "a", "y"]]
    assert "duplicate" in said(inputs_of(table, id="id"))
    features = save("f.py", "def derive(table): return table.assign(km=table.id * 7.5)")
    found = said(inputs_of(table, id="id", features=features, test=table.assign(id=table.id + 150)))
    assert "duplicate" not in found and "also in the training" not in found
