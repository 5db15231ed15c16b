from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from harness.base.errors import InputError
from harness.base.settings import Settings
from harness.base.toml_files import checked
from tests.support import inputs_of, make_table, said

DAYS = np.arange(600) // 2


def dated(days=DAYS):
    return make_table(len(days), "regression").assign(
        day=days, date=pd.Timestamp("2020") + pd.to_timedelta(days, "D")
    )


@pytest.mark.parametrize(
    ("column", "gap"), [("date", "14d"), ("date", "2 Weeks"), ("date", timedelta(hours=336)), ("day", 14)]
)
def test_more_than_the_gap_lies_between_a_folds_past_and_its_rows(column, gap):
    rows = inputs_of(dated(), time_column=column, gap=gap).rows
    assert [DAYS[later].min() - DAYS[past].max() for past, later in rows.splits()] == [15] * 5


def test_a_fold_whose_past_the_gap_takes_is_not_predicted():
    rows = inputs_of(dated(), time_column="day", gap=90).rows
    assert rows.fits_per_trial == 3 and min(len(past) for past, _ in rows.splits()) >= 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gap": "14d"}, "--time-column"),
        ({"gap": 14, "time_column": "date"}, "needs a unit"),
        ({"gap": "14d", "time_column": "day"}, "plain number"),
        ({"gap": "290d", "time_column": "date"}, "shorter span"),
    ],
)
def test_a_gap_that_does_not_suit_the_table_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        inputs_of(dated(), **settings)


@pytest.mark.parametrize("gap", ["3m", "-1d", "soon", "1e30d"])
def test_an_unreadable_gap_is_refused(gap):
    with pytest.raises(InputError, match="gap"):
        checked(Settings, {"gap": gap}, "Bad setting")


@pytest.mark.slow
def test_a_target_that_drifts_is_held_out_in_time_order():
    random, table = np.random.default_rng(0), dated(np.arange(1_500)).drop(columns="day")
    shop, days = np.arange(1_500) % 15, np.arange(1_500)
    walks = random.normal(0, 0.3, (100, 15)).cumsum(axis=0)
    panel = table.assign(
        shop=[f"s{n}" for n in shop], y=table.y + (walks - walks.mean(1, keepdims=True)).ravel()
    )
    seasonal = table.assign(y=table.y + 2 * np.sin(2 * np.pi * days / 365.25))
    trend = table.assign(y=table.y + days / 1_000)
    changing = table.assign(y=table.y + table.b * (days - 750) / 400)
    for drifting in (trend, panel, changing):
        assert inputs_of(drifting).identity == inputs_of(drifting, time_column="date").identity
    for quiet in (inputs_of(table), inputs_of(seasonal), inputs_of(trend, shuffle=True)):
        assert not quiet.decisions and quiet.rows.metadata.times is None
    assert inputs_of(trend, drop=["date"]).settings.time_column == "date"
    assert "--repeats needs shuffled folds" in said(inputs_of(trend, repeats=2))
    undated = inputs_of(trend.assign(date=trend.date.mask(days % 50 == 49))).rows
    assert undated.metadata.times is not None and (undated.folds[0, 49::50] == -1).all()


def test_a_time_that_is_named_like_an_id_is_a_number_since_later_rows_have_new_values():
    table = make_table().assign(yearID=2000 + np.arange(150) // 10)
    assert inputs_of(table, time_column="yearID").data.roles["yearID"].name == "continuous"
