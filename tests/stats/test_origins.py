"""The estimate and the intervals of forecasts, whose errors are alike within a series and an origin."""

import numpy as np
import pytest

from harness.kinds.forecasts import Forecast
from harness.kinds.forecasts.intervals import StepIntervals
from harness.question.forecast_rows import Parts
from harness.question.rows import RowMetadata, Rows
from harness.question.truth import Goal
from harness.stats.resampling import Resamples, beats, estimate, probably_beats
from harness.tables.series.clock import Clock

HORIZON = 6
GOAL = Goal(Forecast("mase", HORIZON, Clock("number", 1, 0), 1, (), "time", 100), "mase")


def random_walks(series, origins, shared, random):
    """Returns the rows of forecasts from 0, of walks whose steps have so much in common."""
    steps = random.normal(size=(origins, series, HORIZON)) + shared * random.normal(
        size=(origins, 1, HORIZON)
    )
    origin, own, step = np.indices(steps.shape).reshape(3, -1)
    ones, times = np.ones(steps.size), origin * HORIZON + step + 1
    y = np.column_stack(
        [steps.cumsum(axis=2).ravel(), 0 * ones, ones, ones, own, origin * HORIZON, step + 1, times]
    )
    return Rows(GOAL, y, np.zeros((1, len(y)), int), RowMetadata(times=times, cutoffs=origin * HORIZON + 1))


@pytest.mark.parametrize(("series", "origins", "shared"), [(1, 8, 0), (40, 4, 2), (40, 4, 0)])
def test_an_equally_good_forecast_rarely_beats_another_and_the_interval_holds_the_next_origin(
    series, origins, shared
):
    random, claims, leads, held = np.random.default_rng(0), [], [], []
    for _ in range(80):
        rows = random_walks(series, origins, shared, random)
        resamples, drift = Resamples(rows.truth), 0.3 * Parts(*rows.y.T).step
        up, down = resamples.score(drift), resamples.score(-drift)
        claims.append(beats(up.out_of_bag, down.out_of_bag, -1))
        leads.append(probably_beats(up.out_of_bag, down.out_of_bag, -1))
        expected = estimate(up, rows.truth, rows.effective_size)
        following = random_walks(series, 1, shared, random).truth.score(drift[: series * HORIZON])
        held.append(expected.low <= following <= expected.high)
    assert np.mean(claims) <= 0.08 and np.mean(claims) < np.mean(leads) <= 0.25 and np.mean(held) >= 0.9


def test_intervals_hold_at_the_first_step_and_at_the_last():
    random = np.random.default_rng(0)
    old, new = (random_walks(100, 10, 0, random).y for _ in range(2))
    old, new = Parts(*old.T), Parts(*new.T)
    intervals = StepIntervals(old, old.anchor, (old.origin // HORIZON).astype(int), False, False)
    low, high = intervals(0.9).for_rows(new.anchor, new.spread, new.step).T
    inside = (low <= new.actual) & (new.actual <= high)
    assert [inside[new.step == step].mean() for step in (1, HORIZON)] == pytest.approx([0.91, 0.91], abs=0.03)
    assert [each.covered for each in intervals.coverage()] == pytest.approx(
        [0.53, 0.82, 0.91, 0.96], abs=0.02
    )
