import numpy as np
import pytest
from scipy import stats

from harness.kinds.numbers import Mean
from harness.question.folds import FoldPlan, assign_folds
from harness.question.rows import RowMetadata, Rows
from harness.question.truth import Goal
from harness.stats.resampling import Resamples, estimate, expected_range

SIZE = 6_000


def expected(scales, times):
    errors = np.random.default_rng(0).normal(size=SIZE) * np.repeat([1, *scales], SIZE // 6)
    folds = assign_folds(errors, False, None, np.arange(SIZE), FoldPlan(), 1, 0)
    rows = Rows(Goal(Mean(), "rmse"), errors, folds, RowMetadata(times=times))
    return estimate(Resamples(rows.truth).score(np.zeros(len(rows.predicted))), rows.truth, SIZE), rows


def test_periods_that_score_alike_leave_the_interval_as_it_is():
    assert expected([1] * 5, np.arange(SIZE))[0].margins == (0, 0)


def test_periods_that_differ_give_the_prediction_interval_of_one_more():
    scales = [1, 1.5, 0.8, 1.3, 1.1]
    found, rows = expected(scales, np.arange(SIZE))
    half = stats.t.ppf(0.975, 4) * np.std(np.log(scales), ddof=1) * np.sqrt(1 + 1 / 5)
    assert [found.low, found.high] == pytest.approx(found.estimate * np.exp([-half, half]), rel=0.1)
    # Few new rows add chance, but no more difference between periods.
    assert found.high < expected_range(found, rows.goal.metric, SIZE, 500)[1] < 1.15 * found.high
