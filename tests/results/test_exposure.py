"""Checks and intervals for counts, on new rows whose exposure is unlike that of the training rows."""

import numpy as np
import pandas as pd
import pytest

import harness

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]


def policies(rows, seed, scale=1.0, effect=0.7, excess=0.0):
    random = np.random.default_rng(seed)
    a, years = random.normal(size=rows), scale * random.uniform(0.05, 1, rows)
    unseen = random.gamma(1 / excess, excess, rows) if excess else 1
    return pd.DataFrame(
        {"a": a, "years": years, "y": random.poisson(0.4 * years * unseen * np.exp(effect * a))}
    )


def run_on(rows):
    return harness.compare(rows, "y", exposure="years", models="glm", trials=1, folds=3)


@pytest.mark.parametrize("scale", [0.1, 10])
def test_a_sound_model_holds_and_a_reversed_one_does_not(scale):
    run = run_on(policies(3_000, 0))
    assert all(run.check(policies(2_000, seed, scale))["holds"] for seed in (1, 2, 3))
    assert not run.check(policies(6_000, 4, scale, effect=-0.7))["holds"]


@pytest.mark.parametrize("excess", [0, 0.5])
def test_intervals_hold_in_every_tenth_of_the_prediction(excess):
    run = run_on(policies(4_000, 0, excess=excess))
    for scale in (1, 10):
        new = policies(20_000, 1, scale, excess=excess)
        low, high = run.predict_interval(new, 0.9).T
        held = new.y.between(low, high).groupby(pd.qcut(run.predict(new), 10, labels=False)).mean()
        assert held.min() >= 0.87 and held.iloc[-1] < 0.99


def test_a_handful_of_claims_raises_no_alarm_by_chance():
    """About ten are expected. Four scatter so little that their own standard error is no guide."""
    run, rows = run_on(policies(3_000, 0)), policies(400, 1, 0.1)
    assert run.check(rows.assign(y=rows.a.rank(ascending=False).le(4) * 1))["holds"]
