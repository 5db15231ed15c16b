import numpy as np
import pandas as pd
import pytest

from harness import InputError
from tests.support import inputs_of, make_table, said


def test_each_repeat_predicts_each_row_once_in_stratified_folds():
    rows = inputs_of(make_table(200), repeats=3).rows
    assert (np.bincount(rows.predicted) == 3).all()
    assert not np.array_equal(rows.folds[0], rows.folds[1])
    assert np.ptp([rows.y[held_out].sum() for _, held_out in rows.splits()]) <= 1


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_no_group_is_on_both_sides_of_any_split_inner_ones_included(task):
    inputs = inputs_of(make_table(200, task).assign(patient=np.arange(200) % 40), group="patient")
    rows = inputs.rows
    assert "patient" not in inputs.data.features
    for train, held_out in rows.splits():
        inner, groups = rows.inner(train, 0), rows.metadata.groups[train]
        watched = inner.validation_mask(rows.y[train])
        pairs = [(groups[a], groups[b]) for a, b in inner.split(train, rows.y[train])]
        for left, right in [
            (groups, rows.metadata.groups[held_out]),
            (groups[watched], groups[~watched]),
            *pairs,
        ]:
            assert len(left) and len(right) and not set(left) & set(right)
    assert (pd.Series(rows.truth.block).groupby(rows.metadata.groups[rows.predicted]).nunique() == 1).all()


@pytest.mark.parametrize("dates", [60, 7])
def test_time_order_trains_on_the_past_only_and_stops_early_on_the_latest_rows(dates):
    days = pd.Timestamp("2020-01-13") + pd.to_timedelta(np.arange(600) % dates, "D")
    rows = inputs_of(make_table(600).assign(day=days.strftime("%d/%m/%Y")), time_column="day").rows
    assert len(list(rows.splits())) == 5
    for train, held_out in rows.splits():
        assert days[train].max() < days[held_out].min()
        watched = rows.inner(train, 0).validation_mask(rows.y[train])
        assert 0 < watched.sum() < len(train) / 2
        assert days[train][~watched].max() <= days[train][watched].min()


def test_a_class_of_two_rows_is_warned_of_and_not_resampled():
    table = make_table()
    table.loc[:1, "y"] = "odd"
    inputs = inputs_of(table)
    assert "'odd' (2 rows)" in said(inputs)
    assert len(inputs.rows.predicted) == len(table)


def test_fewer_rows_than_folds_is_refused():
    with pytest.raises(InputError, match="4 rows, fewer than the 5 folds"):
        inputs_of("a,y\n1.5,0\n2.5,1\n3.5,0\n4.5,1\n")


def test_in_time_order_neighbours_are_resampled_together_and_a_folds_groups_leave_its_past():
    table = make_table(200).assign(day=np.arange(200), shop=np.arange(200) // 25)
    blocks = inputs_of(table, time_column="day").rows.truth.block
    assert (np.diff(blocks) >= 0).all() and blocks.max() == 19
    rows = inputs_of(table, time_column="day", group="shop").rows
    assert not any(
        set(rows.metadata.groups[train]) & set(rows.metadata.groups[held_out])
        for train, held_out in rows.splits()
    )
