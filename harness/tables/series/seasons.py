"""Finds the lengths of the series' seasons: the calendar's, or else a cycle that the values show."""

import numpy as np

from harness.base.arrays import Array
from harness.tables.series.clock import Clock
from harness.tables.series.components import slope_of
from harness.tables.series.panel import mean_of

_SERIES, _PLACES = 50, 1_500  # So many of each are looked at.
_LONGEST, _LEAST_CYCLES = 400, 4
_DIP = 0.8  # Values a season apart differ by at most this share of what those in between do.
_AS_GOOD = 1.1


def seasons_of(values: Array, clock: Clock, length: int, until: int) -> tuple[int, ...]:
    """Return those that a history of this `length` has twice, the shortest first; or (1,).

    `values` is (series, places), of which only the places before `until` are looked at.
    """
    seasons = [each for each in clock.seasons if 2 * each <= length]
    found = _cycle(values[:: 1 + len(values) // _SERIES, max(0, until - _PLACES) : until])
    if found and not any(_is_multiple(found, each) or _is_multiple(each, found) for each in seasons):
        seasons.append(found)
    return tuple(seasons) or (1,)


def _is_multiple(length: int, of: int) -> bool:
    return abs(length - of * round(length / of)) <= 0.05 * of


def _cycle(values: Array) -> int | None:
    """Return the shortest lag at which the series clearly come back to where they were, twice over."""
    values = values - slope_of(values)[:, None] * np.arange(values.shape[1])
    longest = min(_LONGEST, int(np.median((~np.isnan(values)).sum(axis=1))) // _LEAST_CYCLES)
    if longest < 2:
        return None
    with np.errstate(all="ignore"):
        by_series = np.array(
            [mean_of(np.abs(values[:, lag:] - values[:, :-lag])) for lag in range(1, 2 * longest + 1)]
        )
        distances = np.r_[np.nan, mean_of(by_series / mean_of(by_series, axis=0))]  # By lag.
    lags = [
        lag
        for lag in range(2, longest + 1)
        if distances[lag] <= distances[lag // 2 + 1 : lag + lag // 2 + 1].min()
        and distances[lag] < _DIP * distances[1:lag][(lag - 1) // 4 :].mean()
        and distances[2 * lag] < _DIP * distances[lag + 1 : 2 * lag].mean()
    ]
    return next((lag for lag in lags if distances[lag] <= _AS_GOOD * distances[lags].min()), None)
