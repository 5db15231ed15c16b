"""Finding the steps of a series in its times."""

import numpy as np
import pandas as pd
import pytest

from harness.tables.series.clock import Clock, find_clock
from harness.tables.series.seasons import seasons_of


def clock_of(times, offset=None):
    return find_clock(pd.Series(times), np.zeros(len(times), int), offset)


@pytest.mark.parametrize(
    ("frequency", "name", "seasons"),
    [
        ("15min", "15 minutes", [96, 672]),
        ("h", "hour", [24, 168]),
        ("bh", "hour", [8, 40]),
        ("D", "day", [7, 364]),
        ("B", "working day", [5, 260]),
        ("W-WED", "week", [52]),
        ("4W", "4 weeks", [13]),
        ("MS", "month", [12]),
        ("ME", "month", [12]),
        ("BME", "month", [12]),
        ("BMS", "month", [12]),
        ("QS-FEB", "quarter", [4]),
        ("QE", "quarter", [4]),
        ("YS", "year", []),
        ("YE", "year", []),
    ],
)
def test_the_next_steps_are_those_of_the_calendar_though_some_are_missing(frequency, name, seasons):
    times = pd.date_range("1900-02-07 09:00", periods=230, freq=frequency).as_unit("us")
    seen = np.r_[np.random.default_rng(0).random(199) > 0.1, True]
    clock = clock_of(times[:200][seen])
    assert (clock.name, clock.seasons) == (name, seasons)
    steps = clock.steps(pd.Series(times))
    assert np.diff(steps).tolist() == [1] * 229
    assert clock.times(steps[199] + np.arange(1, 31)).tolist() == times[200:].tolist()


@pytest.mark.parametrize(
    ("times", "following", "seasons"),
    [
        (np.arange(1990, 2020), 2020, []),
        (np.arange(0, 100, 5), 100, []),
        ((1990 + np.arange(60) / 12).round(3), 1995, [12]),
        ([202311, 202312, 202401, 202402], 202403, [12]),
        ([202350, 202351, 202352, 202401], 202402, [52]),
        ([20240226, 20240227, 20240228, 20240229], 20240301, [7, 364]),
    ],
)
def test_times_that_are_numbers_go_on_as_numbers(times, following, seasons):
    clock = clock_of(np.array(times, float))
    steps = clock.steps(pd.Series(times, dtype=float))
    assert set(np.diff(steps)) == {1} and clock.seasons == seasons
    assert clock.times(steps[-1:] + 1)[0] == pytest.approx(following, abs=1e-6)


@pytest.mark.parametrize("frequency", ["h", "D", "MS"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Sydney"])
def test_a_change_of_the_clocks_skips_no_step(frequency, zone):
    local = pd.date_range("2023-03-01", periods=1_000 if frequency == "h" else 300, freq=frequency, tz=zone)
    times = pd.Series(local.tz_convert(None).as_unit("us"))
    clock = clock_of(times, int(local[-1].utcoffset().total_seconds()))
    steps = clock.steps(times)
    assert set(np.diff(steps)) == {1} and clock.times(steps[-1:])[0] == local[-1]


def test_a_time_between_two_steps_has_none():
    clock = clock_of(pd.date_range("2024-01-01", periods=60, freq="B"))
    assert np.isnan(clock.steps(pd.Series(pd.to_datetime(["2024-06-08", "2024-06-10"])))).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("season", [4, 7, 12, 24])
def test_a_season_is_found_in_the_values_where_the_times_show_none(season):
    random, steps = np.random.default_rng(season), np.arange(20 * season)
    values = 0.05 * steps + 3 * np.sin(2 * np.pi * steps / season) + random.normal(size=(2, len(steps)))
    assert seasons_of(values, Clock("number", 1, 0), len(steps), len(steps)) == (season,)


def test_noise_and_random_walks_rarely_have_a_season():
    noise = np.random.default_rng(0).normal(size=(40, 1, 150))
    found = [seasons_of(each, Clock("number", 1, 0), 150, 150) for each in [*noise, *noise.cumsum(axis=2)]]
    assert found.count((1,)) >= 76
