"""Checks and intervals for counts, on new rows whose exposure is unlike that of the training rows."""

import numpy as np
import pandas as pd
import pytest

import harness
from tests.support import inputs_of

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]


def policies(rows, seed, scale=1.0, effect=0.7, excess=0.0):
    random = np.random.default_rng(seed)
    a, years = random.normal(size=rows), scale * random.uniform(0.05, 1, rows)
    unseen = random.gamma(1 / excess, excess, rows) if excess else 1
    return pd.DataFrame(
        {"a": a, "years": years, "y": random.poisson(0.4 * years * unseen * np.exp(effect * a))}
    )


def run_on(rows, **settings):
    return harness.compare(rows, "y", exposure="years", models="glm", trials=1, folds=3, **settings)


def with_roles(rows):
    return rows.assign(w=rows.index % 3 + 1, broker=rows.index % 200, day=rows.index // 10)


@pytest.mark.parametrize(
    ("scale", "settings"),
    [
        (0.1, {}),
        (10, {}),
        (10, {"weight": "w", "group": "broker"}),
        (0.1, {"weight": "w", "time_column": "day"}),
    ],
)
@pytest.mark.slow(one_in=4)
def test_a_sound_model_holds_and_a_reversed_one_does_not(scale, settings):
    columns = ["a", "years", "y", *settings.values()]
    run = run_on(with_roles(policies(3_000, 0))[columns], **settings)
    assert all(run.check(with_roles(policies(2_000, seed, scale))[columns])["holds"] for seed in (1, 2, 3))
    assert not run.check(with_roles(policies(6_000, 4, scale, effect=-0.7))[columns])["holds"]


def test_rows_that_share_only_their_exposure_are_no_group_and_no_drift():
    rows = policies(3_000, 0).assign(customer_id=lambda rows: rows.index // 6)
    rows["start_date"] = pd.Timestamp("2020") + pd.to_timedelta(rows.customer_id, "D")
    rows["years"] = 10 - rows.customer_id / 51
    rows["y"] = np.random.default_rng(0).poisson(rows.years * np.exp(0.3 * rows.a))
    assert inputs_of(rows, exposure="years").decisions == []
    rows["y"] *= 1 + rows.customer_id % 2
    assert [each.column for each in inputs_of(rows, exposure="years").decisions] == ["customer_id"]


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
