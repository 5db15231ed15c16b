"""Turns a series' history up to an origin into the columns of a row, for a step after that origin.

A model learns `(value - anchor) / spread`. The anchor carries the level, the season and half of the trend on,
so that a tree can follow a series that grows. Most columns are other simple forecasts, on that same scale.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.forecast_rows import ANCHOR, ORIGIN, SCALE, SERIES, SPREAD, STEP, TIME
from harness.tables.series.clock import Clock
from harness.tables.series.components import Components, components_of, slope_of
from harness.tables.series.panel import Panel, at, filled_forward, mean_of

_WINDOW, _SHORTEST_WINDOW, _CYCLES = 300, 48, (5, 14)  # In steps; and the least and most seasons in it.
_CELLS_AT_ONCE = 400_000
_LAGS, _SEASONAL_LAGS = 4, 4
_SOFT_LIMIT = 3.0  # In spreads. Past it a column grows only as a logarithm does, which suits linear models.


@dataclass(frozen=True)
class Summarising:
    """How a run makes its columns."""

    target: str
    time: str
    clock: Clock
    seasons: tuple[int, ...]  # In steps. The first is that of the baseline and of MASE; it may be 1.
    unsummarised: tuple[str, ...] = ()  # Known columns from which nothing more is made.
    usual: tuple[float, float] = (0.0, 1.0)  # The anchor and the spread of a series that has no history.

    @property
    def season(self) -> int:
        return self.seasons[0]

    @property
    def window(self) -> int:
        cycles = int(np.clip(_WINDOW // self.season, *_CYCLES))
        return self.season * max(cycles, -(-_SHORTEST_WINDOW // self.season))

    @property
    def reach(self) -> int:
        """How many steps before an origin the columns read."""
        return max(self.window, (_SEASONAL_LAGS + 1) * self.seasons[-1])

    def columns(self, panel: Panel, series: Array, origins: Array, steps: Array) -> pd.DataFrame:
        """Return the columns of these rows. Each argument is (rows,), and an origin is a place."""
        order = np.lexsort((origins, series))
        is_new = np.r_[True, (np.diff(series[order]) != 0) | (np.diff(origins[order]) != 0)]
        # A part has few windows, and few series.
        load = np.cumsum(is_new) * self.window + (series[order] - series.min()) * panel.values.shape[1] // 4
        parts = []
        for rows in np.split(order, np.flatnonzero(np.diff(load // _CELLS_AT_ONCE)) + 1):
            present, own = np.unique(series[rows], return_inverse=True)
            with np.errstate(all="ignore"):
                columns = _Rows(self, panel.take(present), own, origins[rows], steps[rows]).columns()
            parts.append(pd.DataFrame(columns, rows))
        table = pd.concat(parts).sort_index().reset_index(drop=True)
        places = {SERIES: series, ORIGIN: origins, STEP: steps, TIME: panel.starts[series] + origins + steps}
        return table.assign(**{name: each.astype(float) for name, each in places.items()})


class _Rows:
    """Rows with the same series and origin share a window. Nothing here reads a target past its origin."""

    def __init__(self, plan: Summarising, panel: Panel, series: Array, origins: Array, steps: Array) -> None:
        self.plan, self.panel, self.series, self.origins, self.steps = plan, panel, series, origins, steps
        pairs, self.pair = np.unique(np.column_stack([series, origins]), axis=0, return_inverse=True)
        self._window_at = pairs[:, :1], pairs[:, 1:] + np.arange(1 - plan.window, 1)
        self.filled = filled_forward(panel.values)
        self.window = self._windows(panel.values)
        # A series that has been silent for a whole window is known by its last value.
        is_silent = np.isnan(self.window).all(axis=1)
        self.window[is_silent, -1] = self._windows(self.filled)[is_silent, -1]
        self.is_new = np.isnan(self.window).all(axis=1)
        self.window[self.is_new, -1] = plan.usual[0]
        self.parts: Components = components_of(self.window, plan.season)
        drift = self.parts.slope[self.pair] / 2 * (steps - 1 + 1 / self.parts.rate.clip(0.1)[self.pair])
        self.anchor = self._seasoned(self.parts.level[self.pair] + drift)
        is_positive = np.fmin.reduce(self.window, axis=1)[self.pair] >= 0
        self.anchor = np.where(is_positive, self.anchor.clip(0), self.anchor)
        self.size = mean_of(np.abs(self.window[:, -max(plan.season, 8) :]))
        self.size = np.where(self.size > 0, self.size, mean_of(np.abs(self.window)))
        self.spread = self._spread()[self.pair]

    def _windows(self, array: Array) -> Array:
        return at(array, *self._window_at)

    def _seasoned(self, values: Array) -> Array:
        return self.parts.with_season(values, self.pair, self.steps)

    def _spread(self) -> Array:
        season = self.plan.season
        changes = np.abs(self.window[:, season:] - self.window[:, :-season])
        recent = mean_of(changes, weights=(1 - 1 / max(3 * season, 24)) ** np.arange(changes.shape[1])[::-1])
        spread = (self.parts.noise + np.where(np.isnan(recent), self.parts.noise, recent)) / 2
        values = (~np.isnan(self.window)).sum(axis=1)
        # A few values can agree by chance.
        spread = np.maximum(spread, self.size * np.maximum(0.5 / values**2, 1e-6))
        return np.where((spread > 0) & ~self.is_new, spread, self.plan.usual[1])

    def _scale(self) -> Array:
        """Return MASE's denominator. If every seasonal difference so far is 0, the spread stands in."""
        sums, counts = self.panel.differences()[:, self.series, self.origins.clip(0)]
        return np.where((sums > 0) & (self.origins >= 0), sums / counts, self.spread)

    def _in_spreads(self, differences: Array) -> Array:
        return np.asarray(_SOFT_LIMIT * np.arcsinh(np.nan_to_num(differences / self.spread) / _SOFT_LIMIT))

    def columns(self) -> dict[str, Array]:
        forecasts = self._recent() | self._trends()
        for season in (each for each in self.plan.seasons if each > 1):
            forecasts |= self._earlier_cycles(season)
        own = {
            name: self._in_spreads(each - self.anchor) for name, each in forecasts.items()
        } | self._traits()
        found = {f"{self.plan.target}: {name}": each for name, each in own.items()}
        found |= {f"{self.plan.time}: {name}": each for name, each in self._calendar().items()}
        for column in (each for each in self.panel.columns if each not in self.plan.unsummarised):
            found |= {f"{column}: {name}": each for name, each in self._of_column(column).items()}
        # Single precision hides the last digits, which can depend on what else is in the batch.
        found = {name: np.nan_to_num(each).astype(np.float32).astype(float) for name, each in found.items()}
        return found | {ANCHOR: self.anchor, SPREAD: self.spread, SCALE: self._scale()}

    def _recent(self) -> dict[str, Array]:
        adjusted, season = self.parts.adjusted, self.plan.season
        latest = filled_forward(adjusted)
        levels = {f"lag {lag}": latest[:, -lag] for lag in range(1, _LAGS + 1)}
        for span in sorted({3, max(season // 2, 6), max(season, 12), max(3 * season, 24), self.plan.window}):
            levels[f"mean of {span}"] = mean_of(adjusted[:, -span:])
        span = max(season, 12)
        ordered = np.sort(latest[:, -span:], axis=1)
        counts = (~np.isnan(ordered)).sum(axis=1)
        for name, share in (("minimum", 0), ("median", 0.5), ("maximum", 1)):
            levels[f"{name} of {span}"] = ordered[np.arange(len(counts)), (share * (counts - 1)).astype(int)]
        levels["smoothed level"] = self.parts.level
        return {name: self._seasoned(each[self.pair]) for name, each in levels.items()}

    def _trends(self) -> dict[str, Array]:
        season, found = self.plan.season, {}
        for span in sorted({max(season // 2, 4), max(season, 8), max(3 * season, 16), self.plan.window}):
            change = slope_of(self.parts.adjusted[:, -span:])[self.pair] * self.steps
            found[f"trend of {span}"] = self.anchor + change
        return found

    def _earlier_cycles(self, season: int) -> dict[str, Array]:
        """Return forecasts from the same step of earlier cycles: as it was, and moved to today's level."""
        back = season * (np.ceil(self.steps / season).astype(int)[:, None] + np.arange(_SEASONAL_LAGS))
        series, origins = self.series[:, None], self.origins[:, None]
        then = at(self.filled, series, origins + self.steps[:, None] - back)  # (rows, lags)
        sums = np.cumsum(np.nan_to_num(self.filled), axis=1)

        def moved(span: int) -> Array:
            def mean_until(ends: Array) -> Array:
                mean = (at(sums, series, ends) - at(sums, series, ends - span)) / span
                return np.where(ends - span >= self.panel.firsts[series] - 1, mean, np.nan)

            now, before = mean_until(origins), mean_until(origins - back)
            is_relative = self.parts.is_relative[self.pair, None] & (before > 0)
            return np.asarray(np.where(is_relative, then * now / before, then + now - before))

        weights, by_level = 0.7 ** np.arange(_SEASONAL_LAGS), moved(max(self.plan.season, 3))
        return {
            f"{season} before": then[:, 0],
            f"mean at season {season}": mean_of(then, weights=weights),
            f"{season} before, at today's level": by_level[:, 0],
            f"mean at season {season}, at today's level": mean_of(by_level, weights=weights),
            f"mean at season {season}, from the last value": mean_of(moved(1), weights=weights),
        }

    def _traits(self) -> dict[str, Array]:
        parts, pair, is_there = self.parts, self.pair, ~np.isnan(self.window)
        changes = np.diff(parts.adjusted, axis=1)
        is_zero = np.where(is_there, self.window == 0, np.nan)
        recent = max(self.plan.season, 6)
        by_window = {
            "smoothing rate": parts.rate,
            "length": np.log(is_there.sum(axis=1)),
            "share of zeros": mean_of(is_zero),
            "steps since a value": np.log1p((is_there & (self.window != 0))[:, ::-1].argmax(axis=1)),
            "share of rises": mean_of(np.sign(changes)),
            "persistence of changes": mean_of(changes[:, 1:] * changes[:, :-1]) / mean_of(changes**2),
            "recent volatility": np.log1p(mean_of(np.abs(changes[:, -recent:])) / mean_of(np.abs(changes))),
        }
        found = {name: np.nan_to_num(each, posinf=0, neginf=0)[pair] for name, each in by_window.items()}
        found["noise"] = parts.noise[pair] / self.spread
        found["distance from 0"] = np.arcsinh(self.anchor / self.spread)
        found["size"] = np.log(self.spread)
        if self.plan.season > 1:
            found["seasonal strength"] = parts.strength[pair]
            found["seasonal effect"] = self._in_spreads(self._seasoned(parts.level[pair]) - parts.level[pair])
        return found

    def _calendar(self) -> dict[str, Array]:
        clock, steps = self.plan.clock, self.panel.starts[self.series] + self.origins + self.steps
        found: dict[str, Array] = {"steps ahead": self.steps}
        if clock.unit in ("number", "months"):
            return found | {f"step of {each}": steps % each for each in self.plan.seasons if each > 1}
        moments = pd.DatetimeIndex(clock.times(steps)) if clock.zone else clock.moments(steps)
        if clock.unit == "seconds":
            found["hour"] = (moments.hour + moments.minute / 60).to_numpy()
        if clock.unit == "seconds" or clock.size < 7:
            found["weekday"] = moments.day_of_week.to_numpy()
        if clock.unit == "days":
            found["day of the month"] = moments.day.to_numpy()
        if clock.unit == "days" and len(self.plan.seasons) >= len(clock.seasons) and self.plan.season > 1:
            found["day of the year"] = moments.day_of_year.to_numpy()
        return found

    def _of_column(self, name: str) -> dict[str, Array]:
        """Return how another column has moved lately or, if its future is known, how it will have."""
        array = self.panel.columns[name].astype(float)
        window, season = self._windows(array), self.plan.season
        mean, latest = mean_of(window), filled_forward(window)[:, -1]
        unit = np.sqrt(mean_of((window - mean[:, None]) ** 2))
        recent = mean_of(window[:, -max(season, 3) :])

        def scaled(change: Array) -> Array:
            ratio = change / np.maximum(unit[self.pair], np.abs(change) / 10)
            return np.asarray(_SOFT_LIMIT * np.arcsinh(ratio / _SOFT_LIMIT))

        if name not in self.panel.known:
            changes = {"latest": latest - recent, "recent": recent - mean}
            return {key: scaled(each[self.pair]) for key, each in changes.items()}
        ahead = array[self.series, self.origins + self.steps]
        before = at(array, self.series, self.origins + self.steps - season * -(-self.steps // season))
        # The level has taken the column in as a mean at its own rate would.
        weights = (1 - self.parts.rate[:, None].clip(0.05, 0.999)) ** np.arange(window.shape[1])[::-1]
        surprise = ahead - mean_of(window, weights=weights)[self.pair]
        found = {
            "change from lately": scaled(ahead - recent[self.pair]),
            "change from the origin": scaled(ahead - latest[self.pair]),
            "usual effect": self._in_spreads(self._effect(window)[self.pair] * surprise),
        }
        return found | ({"change from a season before": scaled(ahead - before)} if season > 1 else {})

    def _effect(self, column: Array) -> Array:
        """Return how the series has moved with the column, shrunk to 0 where that could be chance."""
        both = np.diff([column, self.parts.adjusted], axis=2)
        x, y = np.where(np.isnan(both).any(axis=0), np.nan, both)
        slope = mean_of(x * y) / mean_of(x**2)
        variance = mean_of((y - slope[:, None] * x) ** 2) / np.nansum(x**2, axis=1)
        return np.asarray(np.nan_to_num(slope**3 / (slope**2 + variance)))
