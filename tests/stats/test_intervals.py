from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.base.errors import InputError
from harness.kinds.numbers import Mean
from harness.kinds.numbers.intervals import Intervals
from harness.question.folds import FoldPlan, assign_folds
from harness.question.rows import Predicted, RowMetadata, Rows
from harness.question.truth import Goal


def features(random, rows):
    return pd.DataFrame(random.uniform(size=(rows, 3)), columns=list("abc"))


def around_zero(table, y, groups=None, times=None):
    """The intervals of a model that always predicts 0."""
    rows = Rows(Goal(Mean(), "rmse"), y, assign_folds(y, False, groups, times, FoldPlan(), 1, 0))
    rows, size = replace(rows, metadata=RowMetadata(None, groups, times)), len(rows.predicted)
    return Intervals(
        Predicted(rows, np.zeros(size), None, table.iloc[rows.predicted].reset_index(drop=True)), False
    )


def test_intervals_cover_and_follow_noise_that_varies_twentyfold():
    random = np.random.default_rng(0)
    table, new = features(random, 2_000), features(random, 5_000)
    y, actual = ((0.1 * 20**each.b * random.normal(size=len(each))).to_numpy() for each in (table, new))
    intervals = around_zero(table, y)
    low, high = intervals(0.9).around(new, np.zeros(len(new))).T
    hits = (low <= actual) & (actual <= high)
    assert 0.87 <= hits.mean() <= 0.93 and hits[new.b > 0.75].mean() >= 0.85
    assert np.corrcoef(high - low, 20**new.b)[0, 1] > 0.9
    assert [each.covered for each in intervals.coverage()] == pytest.approx([0.5, 0.8, 0.9, 0.95], abs=0.02)


def test_skewed_errors_give_a_lopsided_interval():
    random = np.random.default_rng(0)
    table = features(random, 1_000)
    low, high = around_zero(table, random.lognormal(size=1_000) - 1)(0.9).around(table, np.zeros(1_000)).T
    assert (high > -3 * low).all() and (low < 0).all()


def test_a_group_is_not_sized_by_its_own_errors():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 25)
    table, new = features(random, 40).iloc[groups], features(random, 4_000)
    intervals = around_zero(table, random.normal(size=40)[groups], groups)
    low, high = intervals(0.9).around(new, np.zeros(4_000)).T
    actual = random.normal(size=4_000)
    assert ((low <= actual) & (actual <= high)).mean() >= 0.85
    with pytest.raises(InputError, match="at least 199 held-out groups, and this run has 40"):
        intervals(0.99)


def test_in_time_order_coverage_is_measured_on_the_past_only():
    random = np.random.default_rng(0)
    table, y = features(random, 2_000), random.normal(size=2_000) * np.geomspace(1, 20, 2_000)
    shuffled, ordered = (
        around_zero(table, y, times=times).coverage()[2] for times in (None, np.arange(2_000))
    )
    assert shuffled.covered > 0.88 and ordered.covered < 0.75


@pytest.mark.parametrize(
    ("level", "words"), [(0.99, "up to 0.9607"), (90, "between 0 and 1"), (np.nan, "nan")]
)
def test_a_level_that_the_rows_cannot_support_is_refused(level, words):
    random = np.random.default_rng(0)
    with pytest.raises(InputError, match=words):
        around_zero(features(random, 50), random.normal(size=50))(level)
